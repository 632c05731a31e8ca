// The pieces of memory that one call stack lies in, once it has gone on elsewhere or been moved.
//
// CallStack needs positions that fall from caller to callee. So each segment's addresses are
// shifted to lie below those of the segment before it.
#pragma once

#include <vector>

#include "userspace/model/hit.h"

namespace bg {

// Off a thread's own stack, addresses this close are on one stack: more than a signal frame, and
// less than any fiber is given.
inline constexpr StackPosition kNearby = 6 << 10;
// How large one frame there is taken to be at most.
inline constexpr StackPosition kLargestFrame = 1 << 20;

struct StackSegment {
  // The addresses that are in use: from the last hit up to the highest.
  StackPosition low = 0;
  StackPosition high = 0;
  StackPosition shift = 0;  // Added to an address, this gives its position.
  // The frames at positions below this were entered on it, or on a later segment.
  StackPosition base = 0;
  Address first_return_address = 0;  // Into the code that switched to it, if that is known.
  bool is_on_own_stack = false;      // That of its thread.

  StackPosition DistanceTo(StackPosition address) const {
    return address < low ? low - address : address > high ? address - high : 0;
  }
};

// Outermost first. Empty for a stack that is in one piece, and where it began.
using StackSegments = std::vector<StackSegment>;

}  // namespace bg
