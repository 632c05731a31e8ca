#include "userspace/model/name_matcher.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

namespace bg {
namespace {

// The signs in "operator()" and "operator|" are part of the name.
bool IsPlainName(std::string_view name) {
  const size_t sign = name.find_first_of(".?*+-^$|()[]{}");
  return sign == std::string_view::npos ||
         (name.substr(0, sign).ends_with("operator") &&
          name.find_first_not_of("*+-^|()[]=>", sign) == std::string_view::npos);
}

// Such as "main.(*Server).Run".
bool IsGoMethod(std::string_view name) { return name.find(".(*") != std::string_view::npos; }

}  // namespace

Result<NameMatcher> NameMatcher::Parse(const std::string& text, Syntax syntax) {
  NameMatcher matcher;
  matcher.text_ = text;
  const size_t at = std::min(text.find("@/"), text.rfind('@'));
  matcher.name_ = text.substr(0, at);
  if (at != std::string::npos) matcher.module_ = text.substr(at + 1);
  if (matcher.name_.empty()) {
    return FailUsage(fmt::format("'{}' names no function", text),
                     "write NAME or NAME@MODULE; '.' matches every function");
  }
  const bool is_plain = IsPlainName(matcher.name_);
  if (is_plain && syntax == Syntax::kFilter) return matcher;
  RE2::Options options(RE2::Quiet);
  options.set_encoding(RE2::Options::EncodingLatin1);  // A name is arbitrary bytes.
  auto regex = std::make_shared<const RE2>(matcher.name_, options);
  if (regex->ok()) {
    matcher.regex_ = std::move(regex);
  } else if (!is_plain && !IsGoMethod(matcher.name_)) {
    return FailUsage(
        fmt::format("'{}' is not a regular expression: {}", matcher.name_, regex->error()),
        "write .* for any text, and a backslash before a sign that is part of the name");
  }
  return matcher;
}

bool NameMatcher::MatchesName(std::string_view name) const {
  return name == name_ || (regex_ && RE2::PartialMatch(name, *regex_));
}

bool NameMatcher::MatchesModule(std::string_view name, std::string_view path) const {
  return names_path() ? path == module_ : name.starts_with(module_);
}

}  // namespace bg
