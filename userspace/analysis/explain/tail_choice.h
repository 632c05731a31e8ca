// Chooses the calls that are to be explained: of which function or loop, and which of them are
// slow.
#pragma once

#include "userspace/analysis/explain/population.h"

namespace bg {

// With no threshold, a call must take this much longer than usual to stand out. Less than that is
// what interrupts and cold caches do to any program.
inline constexpr Duration kLeastExtraTime = std::chrono::microseconds(500);

Explanation ExplainTail(const Catalog& catalog, const std::map<FunctionId, Population>& populations,
                        std::optional<Duration> threshold);

}  // namespace bg
