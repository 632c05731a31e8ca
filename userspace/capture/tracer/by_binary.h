#pragma once

#include <map>
#include <memory>

#include "symbolizer/binary.h"

namespace bg {

// A value for each binary, which does not keep the binary open and is dropped some time after it.
template <typename Value>
class ByBinary {
 public:
  Value& operator[](const std::shared_ptr<const Binary>& binary) {
    std::erase_if(values_, [](const auto& entry) { return entry.first.expired(); });
    return values_[binary];
  }

 private:
  std::map<std::weak_ptr<const Binary>, Value, std::owner_less<>> values_;
};

}  // namespace bg
