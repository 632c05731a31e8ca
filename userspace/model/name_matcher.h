// The NAME[@MODULE] of an option, which choosing probes and filtering calls must read alike.
#pragma once

#include <memory>
#include <string>

#include "userspace/base/result.h"

namespace re2 {
class RE2;
}

namespace bg {

class NameMatcher {
 public:
  // A name always matches itself. It is also a regular expression, found anywhere in a name:
  enum class Syntax : uint8_t {
    kRegex,   // always, as for -P;
    kFilter,  // if it has any of .?*+-^$|()[]{}, as in uftrace's filters.
  };

  static Result<NameMatcher> Parse(const std::string& text, Syntax syntax);

  const std::string& text() const { return text_; }
  const std::string& name() const { return name_; }
  // The start of a file's name, or its absolute path. Empty for any.
  const std::string& module() const { return module_; }
  bool names_path() const { return module_.starts_with('/'); }

  bool MatchesName(std::string_view name) const;
  bool MatchesModule(std::string_view name, std::string_view path) const;

 private:
  std::string text_;
  std::string name_;
  std::string module_;
  std::shared_ptr<const re2::RE2> regex_;
};

}  // namespace bg
