#pragma once

#include <memory>
#include <string>
#include <vector>

#include "userspace/base/result.h"
#include "userspace/model/catalog.h"

namespace re2 {
class RE2;
}

namespace bg {

// NAME[@MODULE], as in uftrace. A plain name matches only itself. One with any of .?*+-^$|()[]{}
// is also a regular expression, found anywhere in a function's name. MODULE is the start of a
// module's name, or "kernel".
class NamePattern {
 public:
  static Result<NamePattern> Parse(const std::string& text);

  bool Matches(const Function& function, const Catalog& catalog) const;
  bool MatchesAnyIn(const Catalog& catalog) const;
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::string name_;
  std::string module_;
  std::shared_ptr<const re2::RE2> regex_;
};

// The functions that any of some patterns match. Each function is tried once.
class FunctionSet {
 public:
  FunctionSet(std::vector<NamePattern> patterns, const Catalog& catalog)
      : patterns_(std::move(patterns)), catalog_(catalog) {}

  bool has_patterns() const { return !patterns_.empty(); }
  bool Contains(FunctionId function) {
    if (function >= members_.size()) Grow();
    return members_[function];
  }

 private:
  void Grow();

  std::vector<NamePattern> patterns_;
  const Catalog& catalog_;
  std::vector<bool> members_;
};

}  // namespace bg
