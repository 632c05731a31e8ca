// Which functions of which files get probes: -P, -U and the defaults.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "symbolizer/binary.h"
#include "userspace/model/name_matcher.h"
#include "userspace/plan/planner.h"
#include "userspace/plan/values/value_syntax.h"

namespace bg {

enum class FileRole : uint8_t {
  kProgram,
  kShipped,  // A library that comes with the program.
  kSystem,   // The system's, or a language runtime's.
};

// The C and C++ libraries, the loader and their kin, by the name of the file.
bool IsRuntimeLibrary(std::string_view name);
FileRole RoleOf(std::string_view path, std::string_view program_path);

// The functions of a file that an option means. In a file that has one of exactly its name, a -P
// or -U means that one alone.
class ProbePattern {
 public:
  static Result<ProbePattern> Parse(const std::string& text) {
    return Parse(text, NameMatcher::Syntax::kRegex);
  }
  static Result<ProbePattern> ParseFilter(const std::string& text) {
    return Parse(text, NameMatcher::Syntax::kFilter);
  }

  const std::string& text() const { return matcher_.text(); }
  bool has_module() const { return !matcher_.module().empty(); }
  // The file that it names by its path, or nothing.
  std::string_view path() const;

  bool AppliesTo(const Binary& binary) const;
  bool Matches(std::string_view name) const { return matcher_.MatchesName(name); }
  // Sets `matched[i]` if it matches `names[i]`.
  void Mark(const std::vector<std::string>& names, std::vector<bool>& matched) const;

 private:
  static Result<ProbePattern> Parse(const std::string& text, NameMatcher::Syntax syntax);

  NameMatcher matcher_;
  std::optional<FileIdentity> identity_;
  bool prefers_exact_name_ = true;
};

// One function of a -A or -R.
struct ValueRequest {
  ProbePattern function;
  bool of_results = false;
  std::vector<AskedValue> values;
};

struct Selection {
  std::vector<ProbePattern> included;  // -P. If empty, all but the system's files.
  std::vector<ProbePattern> excluded;  // -U
  std::vector<ProbePattern> pinned;    // -F: always probed, and never muted.
  bool keeps_only_pinned = false;      // And what runs below them.
  bool library_calls = false;
  std::vector<ValueRequest> values;
  bool auto_values = false;

  bool wants_values() const { return auto_values || !values.empty(); }
};

// Whether SelectFunctions could find anything in the file.
bool MaySelect(const Selection& selection, const Binary& binary, FileRole role);
// Each is in order of address.
std::vector<const Symbol*> SelectSymbols(const Selection& selection, const Binary& binary,
                                         FileRole role);
std::vector<WantedFunction> WithSignatures(const Selection& selection, const Binary& binary,
                                           std::span<const Symbol* const> symbols);
std::vector<WantedFunction> SelectFunctions(const Selection& selection, const Binary& binary,
                                            FileRole role);
// Whether it matches any function of the file, probed or not.
bool MatchesIn(const ProbePattern& pattern, const Binary& binary);
// Whether one of `patterns` matches the function of this name in `binary`.
bool AnyMatches(const std::vector<ProbePattern>& patterns, const Binary& binary,
                std::string_view name);

}  // namespace bg
