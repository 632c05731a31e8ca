#include "userspace/plan/code/stack_switches.h"

#include "userspace/plan/code/known_functions.h"

namespace bg {
namespace {

// This runs in the thread that drains the rings, which must not be kept long.
constexpr uint64_t kLargestFunctionSearched = 256 << 10;

}  // namespace

// The code is read in the order of its addresses. No probe depends on the answer.
bool CallsOnAnotherStack(const Binary& binary, Address return_address) {
  const Symbol* symbol = binary.SymbolAt(return_address - 1);
  if (symbol == nullptr || symbol->size > kLargestFunctionSearched) return false;
  bool has_switched = false;
  for (Address at = symbol->address; at - symbol->address < symbol->size;) {
    const auto instruction = DecodeInstruction(binary.BytesAt(at), at);
    if (!instruction) return false;
    at += instruction->length;
    if (instruction->is_call()) {
      if (at == return_address && has_switched) return true;
      if (IsStackSplitter(DestinationName(binary, *instruction))) return true;
    }
    has_switched |= instruction->loads_stack_pointer;
    if (instruction->flow == Flow::kReturn) has_switched = false;
  }
  const Symbol* owner = symbol->owner != 0 ? binary.SymbolAt(symbol->owner) : nullptr;
  return owner != nullptr && owner->owner == 0 && CallsOnAnotherStack(binary, owner->address + 1);
}

}  // namespace bg
