#include "userspace/plan/values/value_syntax.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace bg {
namespace {

constexpr uint32_t kHighestArgument = 100;
constexpr uint32_t kHighestStackWord = 1000;

bool SkipPrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Zero if there is none, or it is above `highest`.
uint32_t TakeNumber(std::string_view& text, uint32_t highest) {
  uint32_t number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  text.remove_prefix(end - text.data());
  return number <= highest ? number : 0;
}

std::vector<std::string_view> SplitAt(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size(); start += parts.back().size() + 1)
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  return parts;
}

std::optional<ValueFormat> FormatNamed(char letter) {
  constexpr std::string_view kLetters = "diuxscfSp";
  constexpr ValueFormat kFormats[] = {
      ValueFormat::kPlain, ValueFormat::kSigned,    ValueFormat::kUnsigned,
      ValueFormat::kHex,   ValueFormat::kString,    ValueFormat::kCharacter,
      ValueFormat::kFloat, ValueFormat::kStdString, ValueFormat::kFunction};
  const size_t index = kLetters.find(letter);
  return index != std::string_view::npos ? std::optional(kFormats[index]) : std::nullopt;
}

Status ParseFormat(std::string_view text, AskedValue& value) {
  if (value.kind != AskedValue::Kind::kFloat) {
    const auto format = text.empty() ? std::nullopt : FormatNamed(text[0]);
    if (!format) return FailUsage("the format is not known", "use d, i, u, x, s, S, c, p or f");
    value.format = *format;
    text.remove_prefix(1);
    if (value.format == ValueFormat::kCharacter) value.bits = 8;
    if (text.empty()) return {};
  }
  const ValueFormat format = value.format;
  if (format == ValueFormat::kString || format == ValueFormat::kStdString ||
      format == ValueFormat::kFunction) {
    return FailUsage("a string or a pointer has no size", "leave the number out");
  }
  const bool is_float = format == ValueFormat::kFloat;
  value.bits = TakeNumber(text, UINT8_MAX);
  const bool is_usual = value.bits == 32 || value.bits == 64;
  if (text.empty() &&
      (is_usual || (is_float ? value.bits == 80 : value.bits == 8 || value.bits == 16)))
    return {};
  return FailUsage("the size is not known", is_float ? "use 32, 64 or 80" : "use 8, 16, 32 or 64");
}

Status ParsePlace(std::string_view text, AskedValue& value) {
  if (value.kind == AskedValue::Kind::kResult)
    return FailUsage("a result has no choice of place", "leave out the % and what follows");
  if (SkipPrefix(text, "stack")) {
    SkipPrefix(text, "+");
    const uint32_t word = TakeNumber(text, kHighestStackWord);
    if (word != 0 && text.empty()) value.place = StackWord(word);
  } else {
    value.place = NamedRegister(text);
  }
  if (value.place) return {};
  return FailUsage("the place is not known",
                   fmt::format("name a register, as in %rdi, or a word from %stack+1 to %stack+{}",
                               kHighestStackWord));
}

Result<AskedValue> ParseValue(std::string_view text, bool of_results) {
  AskedValue value;
  if (of_results) {
    value.kind = AskedValue::Kind::kResult;
    if (!SkipPrefix(text, "retval"))
      return FailUsage("it is not a result", "write retval, as in -R parse@retval/i32");
  } else {
    if (SkipPrefix(text, "fp"))
      value = {.kind = AskedValue::Kind::kFloat, .format = ValueFormat::kFloat};
    if (!SkipPrefix(text, "arg"))
      return FailUsage("it is not an argument", "write argN, as in -A parse@arg1/s");
    const uint32_t number = TakeNumber(text, kHighestArgument);
    if (number == 0) {
      return FailUsage("the argument has no valid number",
                       fmt::format("they count from arg1 to arg{}", kHighestArgument));
    }
    value.index = number - 1;
  }
  const size_t percent = text.find('%');
  std::string_view format = text.substr(0, percent);
  if (SkipPrefix(format, "/")) {
    BG_TRY(ParseFormat(format, value));
  } else if (!format.empty()) {
    return FailUsage("it does not end where it should", "a format follows a slash, as in arg1/x");
  }
  if (percent != std::string_view::npos) BG_TRY(ParsePlace(text.substr(percent + 1), value));
  return value;
}

bool LooksLikeValue(std::string_view item) {
  SkipPrefix(item, "fp");
  if (item.starts_with("retval") || item.empty()) return true;
  return SkipPrefix(item, "arg") && (item.empty() || item.find_first_of("0123456789/%") == 0);
}

Result<AskedFunction> ParseFunction(std::string_view text, bool of_results) {
  const size_t at = text.find('@');
  AskedFunction function{std::string(text.substr(0, at))};
  if (at == std::string_view::npos) return function;
  for (const std::string_view item : SplitAt(text.substr(at + 1), ',')) {
    // A slash in the middle is that of a format, after a mistyped name.
    const bool may_be_module = item.starts_with('/') || item.find('/') == std::string_view::npos;
    if (!LooksLikeValue(item) && may_be_module && function.module.empty()) {
      function.module = item;
      continue;
    }
    const Result<AskedValue> value = ParseValue(item, of_results);
    if (!value) return WithContext(fmt::format("'{}'", item), value.error());
    function.values.push_back(*value);
  }
  if (function.values.size() <= kMostValues) return function;
  return FailUsage(fmt::format("a function can have at most {} values", kMostValues),
                   "ask for fewer");
}

}  // namespace

ValueSpec AskedValue::Resolve(Convention convention) const {
  const auto word = kind == Kind::kResult ? ResultPlace : ArgumentPlace;
  ValueSpec spec{kind == Kind::kResult
                     ? "retval"
                     : fmt::format("{}arg{}", kind == Kind::kFloat ? "fp" : "", index + 1),
                 format, std::min<uint8_t>(bits, 64)};
  // BPF cannot read the floating-point registers.
  if (bits > 64 || (format == ValueFormat::kFloat && !place)) return spec;
  spec.place = place.value_or(word(convention, index));
  const bool is_go = convention == Convention::kGo || convention == Convention::kGoAssembly;
  if (format == ValueFormat::kString && is_go && !place) {
    spec.format = ValueFormat::kCountedString;
    spec.length = word(convention, index + 1);
    if (!spec.length.is_known()) spec.place = {};
  }
  return spec;
}

Result<std::vector<AskedFunction>> ParseValueSyntax(std::string_view text, bool of_results) {
  std::vector<AskedFunction> functions;
  for (const std::string_view part : SplitAt(text, ';')) {
    if (part.empty() && !functions.empty()) continue;
    BG_ASSIGN(functions.emplace_back(), ParseFunction(part, of_results));
    if (functions.back().name.empty())
      return FailUsage(fmt::format("'{}' names no function", text), "'.' matches every function");
  }
  return functions;
}

}  // namespace bg
