// The NAME[@MODULE] of an option, which choosing probes and filtering calls must read alike.
//
// NAME means the functions that it fits best. With main.handle and main.handleAdmin, both
// "main.handle" and "handle" mean the first alone, and "hand" means both. So a matcher is first
// shown the names that there are, with Consider. Its copies share what it has seen, which lets the
// tracer, which knows every symbol, decide for a filter that meets functions one at a time.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "userspace/base/result.h"

namespace re2 {
class RE2;
}

namespace bg {

// How well a pattern fits a name, from worst to best.
enum class NameFit : uint8_t {
  kNone,
  kExpression,   // As a regular expression, it is found somewhere in the name.
  kUnqualified,  // It is the name without some of its namespaces, classes or packages.
  kBare,         // It is the whole name, without its template arguments.
  kExact,        // It is the name. That of a coroutine fits each of its parts.
};

class NameMatcher {
 public:
  // `option` is the flag that gave the text, for messages.
  static Result<NameMatcher> Parse(const std::string& text, std::string_view option = {});

  const std::string& option() const { return option_; }
  const std::string& text() const { return text_; }
  const std::string& name() const { return name_; }
  // The start of a file's name, or its absolute path. Empty for any.
  const std::string& module() const { return module_; }
  bool names_path() const { return module_.starts_with('/'); }
  // Whether it has none of the signs of a regular expression.
  bool is_plain() const { return is_plain_; }
  // A word that is in every name that it fits better than as an expression. May be empty.
  std::string_view keyword() const { return keyword_; }

  NameFit FitOf(std::string_view name) const;
  // Takes note that there is a function of this name. For any thread.
  void Consider(std::string_view name) const;
  // Of the names considered so far.
  NameFit best_fit() const { return *best_fit_; }
  // Whether no further name can change what it matches.
  bool is_settled() const { return best_fit() == NameFit::kExact || !may_be_name_; }

  // Until a name has been found to fit, a plain one is not taken as an expression: the function
  // that it names may be yet to come.
  bool MatchesName(std::string_view name) const;
  bool MatchesModule(std::string_view name, std::string_view path) const;

 private:
  NameFit FitAsName(std::string_view name) const;

  std::string option_;
  std::string text_;
  std::string name_;
  std::string module_;
  std::string keyword_;
  bool is_plain_ = false;
  bool may_be_name_ = true;
  std::shared_ptr<const re2::RE2> regex_;
  std::shared_ptr<std::atomic<NameFit>> best_fit_ = std::make_shared<std::atomic<NameFit>>();
};

}  // namespace bg
