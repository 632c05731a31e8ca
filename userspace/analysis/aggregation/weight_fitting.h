// Makes the times of weighted calls fit into what was measured around them.
//
// A call that was drawn from 100 stands for 100 times its duration. That is too much if it was
// slower than the others, as it is with its probes' cost left in. Measured time comes first: if a
// function took 2 s, and the calls drawn inside it took 0.1 s and stand for 10 s, they get the 2 s.
// Where nothing above them was measured, the limit is the clock.
#pragma once

#include <set>
#include <span>

#include "userspace/analysis/aggregation/path_sums.h"

namespace bg::aggregation {

// Lowers the times in `paths`, but none below what its calls were seen to take. A parent comes
// before its children.
void FitWeights(std::span<PathSums> paths, const std::set<FunctionId>& estimated, Duration clock);

}  // namespace bg::aggregation
