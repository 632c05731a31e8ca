#include "userspace/analysis/filters/name_pattern.h"

#include <algorithm>

#include "userspace/model/event.h"

namespace bg {

Result<NamePattern> NamePattern::Parse(const std::string& text) {
  NamePattern pattern;
  BG_ASSIGN(pattern.matcher_, NameMatcher::Parse(text, NameMatcher::Syntax::kFilter));
  return pattern;
}

bool NamePattern::Matches(const Function& function, const Catalog& catalog) const {
  if (function.name == text() || FrameName(function) == text()) return true;
  // "[gap]" must not vanish with a pattern that was meant for code.
  if (function.kind == FunctionKind::kMarker) return false;
  const Module& module = catalog.module(function.module);
  const bool in_module = matcher_.MatchesModule(module.name, module.path) ||
                         (matcher_.module() == "kernel" && function.kind != FunctionKind::kUser);
  // Nor is the name of such a frame meant as a set of letters.
  const std::string& name = matcher_.name();
  const bool names_frame =
      name == kGapFrame || name == kOffCpuFrame || name == kCutOffFrame || name.ends_with("_[k]");
  return in_module && (names_frame ? function.name == name : matcher_.MatchesName(function.name));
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
