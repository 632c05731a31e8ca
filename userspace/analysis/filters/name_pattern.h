#pragma once

#include <string>
#include <vector>

#include "userspace/model/catalog.h"
#include "userspace/model/name_matcher.h"

namespace bg {

// The functions of a trace that a filter means. Its MODULE may also be "kernel".
class NamePattern {
 public:
  static Result<NamePattern> Parse(const std::string& text, std::string_view option = {});

  // Takes note that there is such a function, as NameMatcher::Consider does.
  void Consider(const Function& function, const Catalog& catalog) const;
  bool Matches(const Function& function, const Catalog& catalog) const;
  bool MatchesAnyIn(const Catalog& catalog) const;
  // "; the nearest name is ...", or nothing.
  std::string NearestIn(const Catalog& catalog) const;
  // A sentence for one that matches nothing there.
  std::string WhyUnmatched(const Catalog& catalog) const;
  const std::string& text() const { return matcher_.text(); }
  const NameMatcher& matcher() const { return matcher_; }

 private:
  bool IsFrameName(const Function& function) const;
  bool MayMean(const Function& function, const Catalog& catalog) const;

  NameMatcher matcher_;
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
