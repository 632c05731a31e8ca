#include "userspace/analysis/filters/name_pattern.h"

#include <fmt/core.h>

#include <algorithm>

#include "userspace/model/event.h"
#include "userspace/model/nearest_names.h"

namespace bg {

namespace {

// Calls `visit` with each of the function's names until it returns true.
template <typename Visit>
bool AnyNameOf(const Function& function, Visit visit) {
  return visit(function.name) || std::ranges::any_of(function.shares_code_with, visit) ||
         std::ranges::any_of(function.aliases, visit);
}

}  // namespace

Result<NamePattern> NamePattern::Parse(const std::string& text, std::string_view option) {
  NamePattern pattern;
  BG_ASSIGN(pattern.matcher_, NameMatcher::Parse(text, option));
  return pattern;
}

// Such a name may have an "@" of its own, as "memcpy@plt" has.
bool NamePattern::IsFrameName(const Function& function) const {
  return function.name == text() || FrameName(function) == text();
}

bool NamePattern::MayMean(const Function& function, const Catalog& catalog) const {
  // "[gap]" must not vanish with a pattern that was meant for code.
  if (function.kind == FunctionKind::kMarker) return false;
  // Nor is the name of such a frame meant as a set of letters.
  const std::string& name = matcher_.name();
  const bool names_frame =
      name == kGapFrame || name == kOffCpuFrame || name == kCutOffFrame || name.ends_with("_[k]");
  if (names_frame && FrameName(function) != name) return false;
  const Module& module = catalog.module(function.module);
  return matcher_.MatchesModule(module.name, module.path) ||
         (matcher_.module() == "kernel" && function.kind != FunctionKind::kUser);
}

void NamePattern::Consider(const Function& function, const Catalog& catalog) const {
  if (IsFrameName(function)) return matcher_.Consider(matcher_.name());
  if (!MayMean(function, catalog)) return;
  AnyNameOf(function, [&](const std::string& name) {
    matcher_.Consider(name);
    return false;
  });
}

bool NamePattern::Matches(const Function& function, const Catalog& catalog) const {
  if (IsFrameName(function)) return true;
  return MayMean(function, catalog) &&
         (FrameName(function) == matcher_.name() ||
          AnyNameOf(function, [&](const std::string& name) { return matcher_.MatchesName(name); }));
}

std::string NamePattern::NearestIn(const Catalog& catalog) const {
  NearestNames nearest(matcher_.name());
  for (FunctionId id = 0; id < catalog.function_count(); ++id) {
    if (MayMean(catalog.function(id), catalog)) nearest.Add(catalog.function(id).name);
  }
  return nearest.Clause();
}

std::string NamePattern::WhyUnmatched(const Catalog& catalog) const {
  const std::string nearest = NearestIn(catalog);
  return fmt::format("{} {} matches no function that this trace has seen{}", matcher_.option(),
                     text(), nearest.empty() ? "; `report` lists the names" : nearest);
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
