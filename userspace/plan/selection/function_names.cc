#include "userspace/plan/selection/function_names.h"

#include <algorithm>

#include "symbolizer/ifunc.h"
#include "userspace/model/runtime_code.h"

namespace bg {
namespace {

// Every block of a recording repeats them.
constexpr size_t kMostBytesOfOtherNames = 256 << 10;

// As "_IO_puts" is to "puts", and "memcpy@GLIBC_2.2.5" to "memcpy".
bool IsInternalName(std::string_view name) {
  return (name.starts_with('_') && name.find("::") == std::string_view::npos) ||
         name.find('@') != std::string_view::npos;
}

}  // namespace

FunctionNames::FunctionNames(const Selection& selection, const Binary& binary) : binary_(binary) {
  for (const auto* patterns : {&selection.included, &selection.pinned}) {
    std::ranges::copy_if(*patterns, std::back_inserter(asking_),
                         [&](const ProbePattern& pattern) { return pattern.AppliesTo(binary); });
  }
  if (asking_.empty() && selection.excluded.empty()) return;
  std::vector<const Symbol*> resolvers;
  bool is_any_named = false;
  for (const Symbol& symbol : binary.symbols()) {
    if (symbol.kind != SymbolKind::kIfuncResolver) continue;
    resolvers.push_back(&symbol);
    const std::vector<std::string> names = NamesOf(binary, symbol);
    is_any_named |=
        AnyMatches(asking_, binary, names) || AnyMatches(selection.excluded, binary, names);
  }
  if (!is_any_named) return;
  for (const Symbol* resolver : resolvers) {
    for (const Symbol* implementation : ImplementationsOf(binary, *resolver))
      resolvers_.emplace(implementation, resolver);
  }
}

std::vector<std::string> FunctionNames::Of(const Symbol& symbol) const {
  std::vector<std::string> names = NamesOf(binary_, symbol);
  for (auto [entry, end] = resolvers_.equal_range(&symbol); entry != end; ++entry)
    std::ranges::move(NamesOf(binary_, *entry->second), std::back_inserter(names));
  if (names.size() == 1) return names;
  auto shown = names.begin();
  NameFit best = NameFit::kNone;
  for (auto name = names.begin(); name != names.end(); ++name) {
    for (const ProbePattern& pattern : asking_) {
      if (const NameFit fit = pattern.matcher().FitOf(*name);
          fit > best && pattern.Matches(*name)) {
        best = fit;
        shown = name;
      }
    }
  }
  std::rotate(names.begin(), shown, shown + 1);
  return names;
}

// Nothing in a file tells a function that was folded from an alias that was meant. The C and C++
// libraries are full of the second kind, so there only another ifunc counts as another function.
Function FunctionNames::Describe(const Symbol& symbol) const {
  std::vector<std::string> names = Of(symbol);
  Function function{.name = std::move(names[0])};
  if (names.size() == 1) return function;
  std::vector<std::string> sharers;
  bool is_shown_as_ifunc = false;
  for (auto [entry, end] = resolvers_.equal_range(&symbol); entry != end; ++entry) {
    std::vector<std::string> ifunc = NamesOf(binary_, *entry->second);
    if (std::ranges::count(ifunc, function.name) > 0) {
      is_shown_as_ifunc = true;
    } else {
      sharers.push_back(std::move(ifunc[0]));
    }
  }
  if (!is_shown_as_ifunc) {
    sharers.clear();
    if (!IsRuntimeLibrary(binary_.name())) sharers = NamesOf(binary_, symbol);
  }
  std::ranges::sort(sharers);
  size_t bytes = 0;
  for (std::string& name : std::span(names).subspan(1)) {
    if ((bytes += name.size()) > kMostBytesOfOtherNames) break;
    const bool shares = std::ranges::binary_search(sharers, name) && !IsInternalName(name);
    (shares ? function.shares_code_with : function.aliases).push_back(std::move(name));
  }
  return function;
}

bool FunctionNames::HasImplementations(const Symbol& symbol) const {
  return symbol.kind == SymbolKind::kIfuncResolver &&
         std::ranges::any_of(resolvers_, [&](const auto& each) { return each.second == &symbol; });
}

}  // namespace bg
