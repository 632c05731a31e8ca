// What the interrupt of a sampling clock takes from the thread that it finds. That is 2 us on some
// machines, and 15 us on a virtual one.
#pragma once

#include "userspace/base/units.h"

namespace bg {

// It takes 3 ms. Zero if there are no perf events.
Duration MeasureTickCost();

}  // namespace bg
