#include "userspace/plan/selection/probe_pattern.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <unordered_set>

namespace bg {

Result<ProbePattern> ProbePattern::Parse(const std::string& text, std::string_view option) {
  BG_ASSIGN(NameMatcher matcher, NameMatcher::Parse(text, option));
  return ProbePattern(std::move(matcher));
}

ProbePattern::ProbePattern(NameMatcher matcher) : matcher_(std::move(matcher)) {
  if (struct stat status{}; matcher_.names_path() && stat(matcher_.module().c_str(), &status) == 0)
    identity_ = FileIdentity{status.st_dev, status.st_ino};
}

std::string ProbePattern::Quoted() const {
  return fmt::format("{} '{}'", matcher_.option(), text());
}

std::string_view ProbePattern::path() const {
  return matcher_.names_path() ? std::string_view(matcher_.module()) : std::string_view();
}

bool ProbePattern::AppliesTo(const Binary& binary) const {
  return matcher_.MatchesModule(binary.name(), binary.path()) || binary.identity() == identity_;
}

// Demangling every name of a large file takes a good part of a second. So the symbols that have the
// keyword come first, and the rest only until the expression has matched one.
void ProbePattern::Consider(const Binary& binary) const {
  const auto has_keyword = [&](std::string_view name) {
    return name.empty() || name.find(matcher_.keyword()) != std::string_view::npos;
  };
  for (const bool needs_keyword : {true, false}) {
    for (const Symbol& symbol : binary.symbols()) {
      if (matcher_.best_fit() != NameFit::kNone && (matcher_.is_settled() || !needs_keyword))
        return;
      const bool is_likely =
          has_keyword(symbol.name) || std::ranges::any_of(symbol.aliases, has_keyword);
      if (is_likely != needs_keyword || !CanBeNamed(symbol)) continue;
      for (const std::string& name : NamesOf(binary, symbol)) matcher_.Consider(name);
    }
  }
}

bool ProbePattern::MatchesAnyOf(const std::vector<std::string>& names) const {
  return std::ranges::any_of(names, [&](const std::string& name) { return Matches(name); });
}

std::vector<std::string> NamesOf(const Binary& binary, const Symbol& symbol) {
  std::vector<std::string> names = {binary.DisplayName(symbol)};
  if (symbol.aliases.empty()) return names;
  std::unordered_set<std::string> seen = {names[0]};
  for (const std::string_view alias : symbol.aliases) {
    std::string name = binary.DisplayName({.address = symbol.address, .name = alias});
    if (seen.insert(name).second) names.push_back(std::move(name));
  }
  return names;
}

bool CanBeNamed(const Symbol& symbol) {
  return symbol.kind != SymbolKind::kColdPart && symbol.kind != SymbolKind::kPltStub;
}

bool AnyMatches(const std::vector<ProbePattern>& patterns, const Binary& binary,
                const std::vector<std::string>& names) {
  return std::ranges::any_of(patterns, [&](const ProbePattern& pattern) {
    return pattern.AppliesTo(binary) && pattern.MatchesAnyOf(names);
  });
}

}  // namespace bg
