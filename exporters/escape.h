// Arbitrary bytes as inert text in the languages that exports are written in. Each function makes
// its text printable first.
#pragma once

#include <string>
#include <string_view>

namespace bg {

// With its quotes. It holds no angle bracket or ampersand, so it is also safe inside a script
// element and a CDATA section.
std::string JsonString(std::string_view text);

// For the content of an XML or HTML element, or an attribute in quotes.
std::string MarkupText(std::string_view text);

// A JSON array of whatever `item` makes of each element.
template <typename Range, typename Item>
std::string JsonArray(const Range& range, Item item) {
  std::string json = "[";
  for (const auto& element : range) {
    if (json.size() > 1) json += ',';
    json += item(element);
  }
  return json + ']';
}

}  // namespace bg
