// Makes one tree of the times that probes measured and those that samples gave.
//
// From the leaves up, each path gets a floor, which is the measured time in it and below it, and a
// wish, which adds what samples say. From the top down, each path then divides its total among its
// children: each keeps its floor, and the rest of the wishes shrink alike if they do not all fit.
// A function that was measured at 10 ms, with samples of 15 ms in one callee and 5 ms in another,
// keeps its 10 ms, and the callees get 7.5 ms and 2.5 ms.
#pragma once

#include <span>
#include <vector>

#include "userspace/analysis/aggregation/path_sums.h"
#include "userspace/model/muted_functions.h"

namespace bg::aggregation {

struct FittedTime {
  Duration total{};
  Duration off_cpu{};  // Of the path's self time.
  bool is_from_samples = false;
};

// A time for each of `paths`, in which a parent comes before its children. Where a total is only
// that of the children, it may be left for DeriveFigures to raise.
std::vector<FittedTime> FitTimes(std::span<const PathSums> paths, const MutedFunctions& muted,
                                 const Catalog& catalog);

}  // namespace bg::aggregation
