// Ranks what the slow calls spend more time on than the ordinary ones.
//
// Each kind of time is a tree of call paths. A cause is the deepest path that still holds most of
// the extra time above it, so it names the function at fault, and not each of its helpers.
#pragma once

#include "userspace/analysis/explain/population.h"

namespace bg {

// `slow` sums up `calls`. Empty if no cause accounts for a fair part of the difference.
std::vector<Cause> RankCauses(const Catalog& catalog, std::span<const SlowCall* const> calls,
                              const CallSums& slow, const CallSums& ordinary);

}  // namespace bg
