#include "exporters/escape.h"

#include <fmt/core.h>

#include "userspace/base/text.h"

namespace bg {

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  for (const char byte : Printable(text)) {
    if (byte == '<' || byte == '>' || byte == '&') {
      json += fmt::format("\\u{:04x}", static_cast<int>(byte));
      continue;
    }
    if (byte == '"' || byte == '\\') json += '\\';
    json += byte;
  }
  return json + '"';
}

std::string MarkupText(std::string_view text) {
  std::string markup;
  for (const char byte : Printable(text)) {
    if (std::string_view("<>&\"'").find(byte) == std::string_view::npos) {
      markup += byte;
    } else {
      markup += fmt::format("&#{};", static_cast<int>(byte));
    }
  }
  return markup;
}

}  // namespace bg
