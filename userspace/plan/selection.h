// Which functions of which files get probes: -P, -U and the defaults.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "symbolizer/binary.h"
#include "userspace/plan/planner.h"
#include "userspace/plan/value_syntax.h"

namespace re2 {
class RE2;
}

namespace bg {

enum class FileRole : uint8_t {
  kProgram,
  kShipped,  // A library that comes with the program.
  kSystem,   // The system's, or a language runtime's.
};

FileRole RoleOf(std::string_view path, std::string_view program_path);
// Whether any process on the machine might map the file at any time.
bool IsInSystemFolder(std::string_view path);

// REGEX[@MODULE]. In a file that has a function of exactly that name, it means that one alone.
// MODULE is the start of a file's name, or its absolute path.
class ProbePattern {
 public:
  static Result<ProbePattern> Parse(const std::string& text);
  // As the filters read it: a name with no special characters is no regular expression.
  static Result<ProbePattern> ParseFilter(const std::string& text);

  const std::string& text() const { return text_; }
  bool has_module() const { return !module_.empty(); }
  // The file that it names by its path, or nothing.
  std::string_view path() const;

  bool AppliesTo(const Binary& binary) const;
  bool Matches(std::string_view name) const;
  // Sets `matched[i]` if it matches `names[i]`.
  void Mark(const std::vector<std::string>& names, std::vector<bool>& matched) const;

 private:
  std::string text_;
  std::string name_;
  std::string module_;
  std::optional<FileIdentity> identity_;
  std::shared_ptr<const re2::RE2> regex_;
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
  bool library_calls = false;
  std::vector<ValueRequest> values;
  bool auto_values = false;

  bool wants_values() const { return auto_values || !values.empty(); }
};

// Whether SelectFunctions could find anything in the file.
bool MaySelect(const Selection& selection, const Binary& binary, FileRole role);
// In order of address.
std::vector<WantedFunction> SelectFunctions(const Selection& selection, const Binary& binary,
                                            FileRole role);
// Whether one of `patterns` matches the function of this name in `binary`.
bool AnyMatches(const std::vector<ProbePattern>& patterns, const Binary& binary,
                std::string_view name);

}  // namespace bg
