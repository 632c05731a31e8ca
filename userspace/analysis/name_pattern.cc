#include "userspace/analysis/name_pattern.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "userspace/model/event.h"

namespace bg {

Result<NamePattern> NamePattern::Parse(const std::string& text) {
  NamePattern pattern;
  pattern.text_ = text;
  const size_t at = text.rfind('@');
  pattern.name_ = text.substr(0, at);
  if (at != std::string::npos) pattern.module_ = text.substr(at + 1);
  if (pattern.name_.empty()) {
    return FailUsage(fmt::format("'{}' names no function", text), "write NAME or NAME@MODULE");
  }
  // The signs in "operator()" and "operator|" are part of the name.
  const size_t sign = pattern.name_.find_first_of(".?*+-^$|()[]{}");
  if (sign == std::string::npos) return pattern;
  const std::string_view name = pattern.name_;
  const bool is_operator = name.substr(0, sign).ends_with("operator") && name[sign] != '.' &&
                           name.find_first_not_of("*+-^|()[]=>", sign) == std::string::npos;
  if (is_operator) return pattern;
  pattern.regex_ = std::make_shared<RE2>(pattern.name_, RE2::Quiet);
  // A Go method, "main.(*Server).Run", is no regular expression either.
  if (pattern.regex_->ok() || name.find(".(*") != std::string::npos) return pattern;
  return FailUsage(
      fmt::format("'{}' is not a regular expression: {}", pattern.name_, pattern.regex_->error()),
      "write .* for any text, and a backslash before a sign that is part of the name");
}

bool NamePattern::Matches(const Function& function, const Catalog& catalog) const {
  if (function.name == text_ || FrameName(function) == text_) return true;
  // "[gap]" must not vanish with a pattern that was meant for code.
  if (function.kind == FunctionKind::kMarker) return false;
  const bool in_module = catalog.module(function.module).name.starts_with(module_) ||
                         (module_ == "kernel" && function.kind != FunctionKind::kUser);
  // Nor is the name of such a frame meant as a set of letters.
  const bool names_frame = name_ == kGapFrame || name_ == kOffCpuFrame || name_ == kCutOffFrame ||
                           name_.ends_with("_[k]");
  return in_module && (function.name == name_ || (!names_frame && regex_ && regex_->ok() &&
                                                  RE2::PartialMatch(function.name, *regex_)));
}

bool NamePattern::MatchesAnyIn(const Catalog& catalog) const {
  for (FunctionId id = 0; id < catalog.function_count(); ++id) {
    if (Matches(catalog.function(id), catalog)) return true;
  }
  return false;
}

void FunctionSet::Grow() {
  while (members_.size() < catalog_.function_count()) {
    const Function& function = catalog_.function(members_.size());
    members_.push_back(std::any_of(
        patterns_.begin(), patterns_.end(),
        [&](const NamePattern& pattern) { return pattern.Matches(function, catalog_); }));
  }
}

}  // namespace bg
