#include "userspace/base/text.h"

#include <algorithm>

#include <fmt/core.h>

#include <cstdint>

namespace bg {
namespace {

bool IsContinuation(char byte) { return (byte & 0xc0) == 0x80; }

bool IsHarmless(uint32_t code) {
  const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool not_a_character =
      (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
  return !control && !reorders && !not_a_character;
}

// The length of the harmless character that starts `text`, or 0.
size_t HarmlessLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return IsHarmless(lead) ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead >= 0xf8 || length > text.size()) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if (!IsContinuation(text[i])) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  const uint32_t smallest = length == 4 ? 0x10000 : length == 3 ? 0x800 : 0x80;
  return code >= smallest && IsHarmless(code) ? length : 0;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string result;
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    if (const size_t length = HarmlessLength(text.substr(at))) {
      at += length;
      continue;
    }
    result += text.substr(copied, at - copied);
    result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[at]));
    copied = ++at;
  }
  result += text.substr(copied);
  return result;
}

std::string Abbreviate(std::string_view printable, size_t limit) {
  if (limit == 0) return {};
  size_t characters = 0;
  size_t cut = 0;
  for (size_t at = 0; at < printable.size(); ++at) {
    if (IsContinuation(printable[at])) continue;
    if (++characters == limit) cut = at;
    if (characters > limit) return std::string(printable.substr(0, cut)) + "\u2026";
  }
  return std::string(printable);
}

bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace bg
