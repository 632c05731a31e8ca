// Two profiles side by side. Functions are matched by name, since addresses change between builds.
#pragma once

#include <string>
#include <vector>

#include "userspace/base/result.h"
#include "userspace/model/profile.h"

namespace bg {

// One side of a change. `total` and `self` are in the comparison's unit.
struct Amounts {
  uint64_t calls = 0;
  uint64_t total = 0;
  uint64_t self = 0;
};

struct Change {
  FunctionId function = 0;  // In the comparison's own catalog.
  Amounts before;
  Amounts after;
  bool estimated = false;  // On either side.
};

struct PathChange : Change {
  NodeId parent = 0;
  std::vector<NodeId> children;
};

struct Comparison {
  Weight weight = Weight::kTime;
  Catalog catalog;
  std::vector<Change> functions;  // By id. A total counts recursion once.
  std::vector<PathChange> paths;  // The root is first, and a parent comes before its children.
  std::vector<std::string> caveats;

  // Samples are compared as the time that they stand for, as the two rates may differ.
  Weight unit() const { return weight == Weight::kCalls ? Weight::kCalls : Weight::kTime; }
};

// With no weight given, it is time if both profiles hold calls, and otherwise samples. It is an
// error if either has nothing of that weight.
Result<Comparison> Compare(const Profile& before, const Profile& after,
                           std::optional<Weight> weight);

}  // namespace bg
