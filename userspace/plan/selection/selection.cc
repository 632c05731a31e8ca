#include "userspace/plan/selection/selection.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "userspace/base/text.h"
#include "userspace/plan/code/known_functions.h"
#include "userspace/plan/values/value_selection.h"

namespace bg {
namespace {

bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](std::string_view prefix) { return text.starts_with(prefix); });
}

// A package keeps its private libraries in a folder of its own, such as /usr/lib/nginx/modules.
bool IsSharedLibraryFolder(std::string_view folder) {
  if (folder.starts_with("/usr/")) folder.remove_prefix(4);
  for (const std::string_view top : {"/lib/x86_64-linux-gnu", "/lib64", "/lib"}) {
    if (!folder.starts_with(top)) continue;
    const std::string_view rest = folder.substr(top.size());
    return rest.empty() || StartsWithAny(rest, {"/gconv", "/security", "/engines-", "/ossl-modules",
                                                "/glibc-hwcaps", "/dri", "/gcc/"});
  }
  return false;
}

// What the linker adds to every program and library.
bool IsStartupCode(std::string_view name) {
  return name == "_init" || name == "_fini" || name == "frame_dummy" ||
         name == "__do_global_dtors_aux" || name.ends_with("register_tm_clones");
}

// Go's scheduler runs on stacks of its own, and for every goroutine.
bool IsLeftOutByDefault(const Binary& binary, const Symbol& symbol) {
  return IsInstrumentationHook(symbol.name) || IsStartupCode(symbol.name) ||
         (binary.is_go() && StartsWithAny(symbol.name, {"runtime.", "runtime/", "internal/"})) ||
         (binary.is_go() && !binary.HasUnwindInfo(symbol.address) &&
          symbol.name.find('.') == std::string_view::npos);
}

bool Reaches(const ProbePattern& pattern, const Binary& binary, FileRole role) {
  return pattern.has_module() ? pattern.AppliesTo(binary) : role != FileRole::kSystem;
}

}  // namespace

bool IsRuntimeLibrary(std::string_view name) {
  return StartsWithAny(
      name, {"ld-",      "libc.",     "libc-",     "libm.",       "libm-",      "libmvec",
             "libdl.",   "libdl-",    "librt.",    "librt-",      "libpthread", "libutil.",
             "libnss_",  "libresolv", "libstdc++", "libc++",      "libgcc_s",   "libgomp",
             "libomp",   "libiomp",   "libatomic", "libunwind",   "libasan",    "libtsan",
             "libubsan", "liblsan",   "libstd-",   "libgfortran", "libquadmath"});
}

FileRole RoleOf(std::string_view path, std::string_view program_path) {
  if (path == program_path) return FileRole::kProgram;
  const std::string_view name = BaseName(path);
  if (!path.starts_with('/') || IsRuntimeLibrary(name)) return FileRole::kSystem;
  // As libcurl is to curl.
  if (name.starts_with(fmt::format("lib{}.so", BaseName(program_path)))) return FileRole::kShipped;
  return IsSharedLibraryFolder(path.substr(0, path.rfind('/'))) ? FileRole::kSystem
                                                                : FileRole::kShipped;
}

Result<ProbePattern> ProbePattern::Parse(const std::string& text, NameMatcher::Syntax syntax) {
  ProbePattern pattern;
  BG_ASSIGN(pattern.matcher_, NameMatcher::Parse(text, syntax));
  pattern.prefers_exact_name_ = syntax == NameMatcher::Syntax::kRegex;
  if (struct stat status{};
      pattern.matcher_.names_path() && stat(pattern.matcher_.module().c_str(), &status) == 0) {
    pattern.identity_ = FileIdentity{status.st_dev, status.st_ino};
  }
  return pattern;
}

std::string_view ProbePattern::path() const {
  return matcher_.names_path() ? std::string_view(matcher_.module()) : std::string_view();
}

bool ProbePattern::AppliesTo(const Binary& binary) const {
  return matcher_.MatchesModule(binary.name(), binary.path()) || binary.identity() == identity_;
}

void ProbePattern::Mark(const std::vector<std::string>& names, std::vector<bool>& matched) const {
  const std::string& own = matcher_.name();
  const bool is_exact = prefers_exact_name_ && std::ranges::find(names, own) != names.end();
  for (size_t i = 0; i < names.size(); ++i) {
    if (is_exact ? names[i] == own : Matches(names[i])) matched[i] = true;
  }
}

bool MaySelect(const Selection& selection, const Binary& binary, FileRole role) {
  if (selection.included.empty()) return role != FileRole::kSystem;
  const auto reaches = [&](const ProbePattern& pattern) { return Reaches(pattern, binary, role); };
  return std::any_of(selection.included.begin(), selection.included.end(), reaches) ||
         std::any_of(selection.pinned.begin(), selection.pinned.end(), reaches);
}

std::vector<const Symbol*> SelectSymbols(const Selection& selection, const Binary& binary,
                                         FileRole role) {
  std::vector<const Symbol*> candidates;
  std::vector<std::string> names;  // A function's aliases follow its name.
  const bool needs_names = !selection.included.empty() || !selection.excluded.empty();
  for (const Symbol& symbol : binary.symbols()) {
    if (symbol.kind == SymbolKind::kColdPart || symbol.kind == SymbolKind::kPltStub) continue;
    candidates.push_back(&symbol);
    if (!needs_names) continue;
    names.push_back(binary.DisplayName(symbol));
    names.insert(names.end(), symbol.aliases.begin(), symbol.aliases.end());
    candidates.resize(names.size(), &symbol);
  }
  std::vector<bool> included(candidates.size());
  std::vector<bool> excluded(candidates.size());
  for (const auto* patterns : {&selection.included, &selection.pinned}) {
    for (const ProbePattern& pattern : *patterns) {
      if (Reaches(pattern, binary, role)) pattern.Mark(names, included);
    }
  }
  for (const ProbePattern& pattern : selection.excluded) {
    if (pattern.AppliesTo(binary)) pattern.Mark(names, excluded);
  }

  std::vector<const Symbol*> selected;
  for (size_t i = 0; i < candidates.size();) {
    const Symbol* symbol = candidates[i];
    bool is_in = selection.included.empty() && role != FileRole::kSystem &&
                 !IsLeftOutByDefault(binary, *symbol);
    bool is_out = false;
    for (; i < candidates.size() && candidates[i] == symbol; ++i) {
      is_in |= included[i];
      is_out |= excluded[i];
    }
    if (is_in && !is_out) selected.push_back(symbol);
  }
  return selected;
}

std::vector<WantedFunction> WithSignatures(const Selection& selection, const Binary& binary,
                                           std::span<const Symbol* const> symbols) {
  std::vector<WantedFunction> wanted;
  wanted.reserve(symbols.size());
  for (const Symbol* symbol : symbols)
    wanted.push_back({symbol, SignatureOf(selection, binary, *symbol)});
  return wanted;
}

std::vector<WantedFunction> SelectFunctions(const Selection& selection, const Binary& binary,
                                            FileRole role) {
  return WithSignatures(selection, binary, SelectSymbols(selection, binary, role));
}

bool MatchesIn(const ProbePattern& pattern, const Binary& binary) {
  return !SelectSymbols({.included = {pattern}}, binary, FileRole::kProgram).empty();
}

bool AnyMatches(const std::vector<ProbePattern>& patterns, const Binary& binary,
                std::string_view name) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const ProbePattern& pattern) {
    return pattern.AppliesTo(binary) && pattern.Matches(name);
  });
}

}  // namespace bg
