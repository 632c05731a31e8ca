// Rust's usual mangling gives all instances of a generic function one name, and so all closures of
// a function. Only a hash differs.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "symbolizer/binary.h"

namespace bg {

// Tells apart the functions of one file that would share a name: by DWARF where that is quick to
// read, as in "largest<i32>" and "main::{closure#1}", and otherwise as "largest [1f0c93ab]".
class RustInstances {
 public:
  explicit RustInstances(const Binary& binary);

  // `symbol` has a RustHashOf.
  std::string NameOf(std::string_view symbol) const;

 private:
  std::unordered_map<std::string_view, std::string> names_by_hash_;
};

}  // namespace bg
