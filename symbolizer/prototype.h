// A function's parameters and results, as its DWARF declares them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "symbolizer/binary.h"

namespace bg {

struct DataType {
  enum class Kind : uint8_t {
    kUnknown,
    kSigned,
    kUnsigned,
    kCharacter,
    kBoolean,
    kFloat,
    kPointer,
    kFunctionPointer,
    kCharacterPointer,
    kStdStringPointer,  // Or reference, to libstdc++'s.
    kCountedString,     // Go's string and Rust's &str.
    kAggregate,
  };
  struct Scalar {
    uint32_t offset = 0;
    uint32_t size = 0;
    bool is_float = false;
  };

  Kind kind = Kind::kUnknown;
  uint64_t size = 0;
  // What it is made of, in order; nothing if there are too many parts, or one is not understood.
  std::optional<std::vector<Scalar>> scalars;
  // It has C++ methods or bases, which may make it be passed by reference.
  bool has_class = false;
  bool has_long_array = false;  // Of more than one element.
};

// Where DWARF says that a parameter is at the function's first instruction.
struct DeclaredPlace {
  enum class Kind : uint8_t {
    kNone,        // It was optimised away.
    kElsewhere,   // Only its later places are described.
    kRegisters,   // `numbers` has the DWARF number for each of its pieces.
    kAboveFrame,  // `numbers[0]` bytes above the stack pointer of the caller.
  };

  Kind kind = Kind::kNone;
  std::vector<int32_t> numbers;
};

struct Parameter {
  std::string name;
  DataType type;
  DeclaredPlace place;
};

struct Prototype {
  enum class Language : uint8_t { kC, kGo, kOther };  // C++ counts as C.

  Language language = Language::kOther;
  std::vector<Parameter> parameters;
  std::vector<Parameter> results;
  // The compiler says, or may have seen to it unannounced, that it is not called as declared.
  bool may_be_rewritten = false;
};

// Of the function that starts at `address`. Nothing if DWARF does not describe it.
std::optional<Prototype> ReadPrototype(const Binary& binary, Address address);

}  // namespace bg
