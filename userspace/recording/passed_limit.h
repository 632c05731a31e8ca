// The first of its limits that a recording has passed, in words for the refusal.
#pragma once

#include <optional>
#include <string>

#include "userspace/base/units.h"

namespace bg::recording {

class PassedLimit {
 public:
  // Each says whether `amount` is within `limit`. `what` is a plural.
  bool AllowsCount(size_t amount, size_t limit, const char* what) {
    return amount <= limit || Pass(FormatCount(limit) + " " + what);
  }
  bool AllowsBytes(size_t amount, size_t limit, const char* what) {
    return amount <= limit || Pass(FormatSize(limit) + " of " + what);
  }

  // "1,048,576 programs", once one is passed.
  const std::optional<std::string>& words() const { return words_; }

 private:
  bool Pass(std::string words) {
    if (!words_) words_ = std::move(words);
    return false;
  }

  std::optional<std::string> words_;
};

}  // namespace bg::recording
