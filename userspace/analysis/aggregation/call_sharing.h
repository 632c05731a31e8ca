// Shares out the calls that were estimated for muted functions, by their call samples.
//
// Say f is estimated at 1,000 calls, and has 10 call samples of equal weight, of which the filters
// keep 8: 6 below a and 2 below b. Then f's row gets 800 calls and the path below a gets 600. Two
// samples are too few for the path below b, whose count is unknown.
#pragma once

#include <map>
#include <span>

#include "userspace/analysis/aggregation/path_sums.h"

namespace bg::aggregation {

// Calls beyond those that were measured.
struct CallCount {
  uint64_t calls = 0;
  uint64_t margin_below = 0;
  uint64_t margin_above = 0;
  bool is_unknown = false;

  void AddTo(Measures& measures) const;
};

struct SharedCalls {
  std::map<FunctionId, CallCount> functions;
  std::map<NodeId, CallCount> paths;                             // By their index among the sums.
  std::map<std::pair<FunctionId, FunctionId>, CallCount> edges;  // By caller and callee.
};

SharedCalls ShareCalls(std::span<const PathSums> paths, const FunctionTable& functions);

// Sets the interval of a count that rests on the weights of the calls in `sums`.
void SetMarginsOfWeights(const Sums& sums, FunctionKind kind, const Run& run, Measures& measures);

}  // namespace bg::aggregation
