// Text from a target (symbols, thread names, arguments) is arbitrary bytes until it has been here.
#pragma once

#include <string>
#include <string_view>

namespace bg {

// Valid UTF-8 on one line, with nothing that a terminal acts on. Control characters, bytes that
// are not UTF-8, line separators and bidirectional overrides become \xNN, a byte at a time.
std::string Printable(std::string_view text);

// `printable` cut to at most `limit` characters, the last of which is then an ellipsis.
std::string Abbreviate(std::string_view printable, size_t limit);

bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> prefixes);

// The part of a path after its last slash.
std::string_view BaseName(std::string_view path);

}  // namespace bg
