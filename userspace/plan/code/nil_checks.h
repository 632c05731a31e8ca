// Go leaves most of its checks for nil to the processor: the fault becomes a panic, which the
// program may recover from. x86_64.cc has the implementation.
#pragma once

#include "userspace/base/units.h"

namespace bg {

// Whether this instruction of Go code reaches memory through a pointer that may be nil.
bool MayFaultOnNil(Bytes bytes);

}  // namespace bg
