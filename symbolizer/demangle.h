#pragma once

#include <string>
#include <string_view>

namespace bg {

// The name that people know a C, C++ or Rust symbol by: no parameters, hash or clone suffix.
// The parts of a coroutine have tags, as in "fetch [resume]"; its ramp has the plain name.
// What cannot be demangled comes back as it is, and so does what would take too long.
std::string Demangle(std::string_view symbol);

// The digits of the hash that ends a symbol in Rust's legacy mangling. Empty for any other symbol.
std::string_view RustHashOf(std::string_view symbol);
// A name from such a symbol, with what only its DW_AT_name has: generic arguments, or the number of
// a closure.
std::string WithRustDetail(std::string name, std::string_view dwarf_name);

// Whether the compiler named it as a part split off a function: "parse.cold", "parse.cold.3".
bool IsColdPartName(std::string_view symbol);
// The symbol of the function that it is a part of, or else `symbol` itself.
std::string_view OwnerOfColdPart(std::string_view symbol);

// "f" for "f.isra.0", "f.part.1" and "f" itself. What tells static functions apart is kept.
std::string_view OriginalOfClone(std::string_view symbol);
// Whether it is all of a function but its first lines, as "f.part.0" is. It is entered by a call.
bool IsSplitPartName(std::string_view symbol);

}  // namespace bg
