// Makes printable names fit a line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bg {

// In characters, of text that is printable.
size_t TextWidth(std::string_view text);

// Replaces template arguments with an ellipsis, the innermost and then the longest first, until the
// name has at most `limit` characters or none are left.
std::string ShortenArguments(std::string_view printable, size_t limit);

// The same for several. Those that would then look alike keep more of their arguments.
std::vector<std::string> ShortenApart(const std::vector<std::string>& printable, size_t limit);

// Where ShortenArguments is not enough, this also cuts from the middle, since names that share a
// file, a class or a namespace differ at their ends.
std::string ShortenName(std::string_view printable, size_t limit);

}  // namespace bg
