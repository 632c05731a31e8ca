// The functions of a file that an option means.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "symbolizer/binary.h"
#include "userspace/model/name_matcher.h"

namespace bg {

class ProbePattern {
 public:
  static Result<ProbePattern> Parse(const std::string& text, std::string_view option = "-P");
  // It shares with `matcher` what it learns of the names.
  explicit ProbePattern(NameMatcher matcher);

  const NameMatcher& matcher() const { return matcher_; }
  const std::string& text() const { return matcher_.text(); }
  // As it was given, for messages: "-P 'parse'".
  std::string Quoted() const;
  bool has_module() const { return !matcher_.module().empty(); }
  // The file that it names by its path, or nothing.
  std::string_view path() const;

  bool AppliesTo(const Binary& binary) const;
  // Shows the matcher those of the file's names that could fit better than any so far.
  void Consider(const Binary& binary) const;
  bool Matches(std::string_view name) const { return matcher_.MatchesName(name); }
  bool MatchesAnyOf(const std::vector<std::string>& names) const;

 private:
  NameMatcher matcher_;
  std::optional<FileIdentity> identity_;
};

// The name by which a function is shown, and then the others that it has, without repeats.
std::vector<std::string> NamesOf(const Binary& binary, const Symbol& symbol);

// Whether patterns can mean it: it is neither a cold part nor a stub.
bool CanBeNamed(const Symbol& symbol);

// Whether one of `patterns` matches a function of `binary` that has these names.
bool AnyMatches(const std::vector<ProbePattern>& patterns, const Binary& binary,
                const std::vector<std::string>& names);

}  // namespace bg
