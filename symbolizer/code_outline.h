// As much of x86-64 as it takes to tell where instructions and functions begin and end.
#pragma once

#include <optional>

#include "userspace/base/units.h"

namespace bg {

inline constexpr size_t kLongestInstruction = 15;

struct InstructionOutline {
  enum class Kind : uint8_t {
    kOther,
    kPadding,  // Or endbr64, which does nothing either.
    kCall,
    kEnd,  // A return, a trap, or a jump that is always taken.
  };

  Kind kind = Kind::kOther;
  uint8_t length = 0;
  bool is_long_nop = false;
  std::optional<Address> callee;  // Of a direct call.
  // The address of a memory operand that is relative to the instruction pointer.
  std::optional<Address> relative_operand;
  std::optional<uint64_t> constant;  // What it moves into a register or to memory.
};

std::optional<InstructionOutline> OutlineInstruction(Bytes bytes, Address address);

// Whether the last bytes of `code` can be padding, or the last instruction of a function. That may
// be a call, of something that never returns.
bool EndsLikeFunction(Bytes code);

}  // namespace bg
