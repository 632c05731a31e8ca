#pragma once

#include <string>
#include <string_view>

namespace bg {

// The name that people know a C, C++ or Rust symbol by: no parameters, hash or clone suffix.
// What cannot be demangled comes back as it is.
std::string Demangle(std::string_view symbol);

// Whether the compiler named it as a part split off a function: "parse.cold", "parse.cold.3".
bool IsColdPartName(std::string_view symbol);

}  // namespace bg
