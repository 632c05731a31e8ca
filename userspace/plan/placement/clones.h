// A compiler makes several functions of one: copies for constant arguments, and a part that is
// split off so that the first lines can be inlined. To its author they are still one function.
#pragma once

#include "userspace/plan/planner.h"

namespace bg {

// Gives each function its `shown_at`, and has those that share one muted together.
void JoinClones(const Binary& binary, Plan& plan);

}  // namespace bg
