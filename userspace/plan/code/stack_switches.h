// Finds the calls that a function makes on another stack than the one that it was called on.
#pragma once

#include "symbolizer/binary.h"

namespace bg {

// Whether, on its way to the call that returns to `return_address`, the function there has loaded
// the stack pointer or may have had __morestack do so.
bool CallsOnAnotherStack(const Binary& binary, Address return_address);

}  // namespace bg
