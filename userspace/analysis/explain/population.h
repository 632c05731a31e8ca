// The calls of one function, or the stretches of one loop: the slowest whole, and the rest in sums.
#pragma once

#include <map>
#include <random>

#include "userspace/model/explanation.h"
#include "userspace/model/histogram.h"
#include "userspace/model/path_times.h"

namespace bg {

struct CallSums {
  // Of those that come one by one, the values of this many are kept.
  static constexpr size_t kMostValueLists = 2000;

  void Add(const SlowCall& call);
  Duration mean() const { return count > 0 ? total / static_cast<int64_t>(count) : Duration(); }

  uint64_t count = 0;
  Duration total{};
  PathTimes parts;
  // The rest is of the calls that came one by one.
  uint64_t single_calls = 0;
  std::map<FunctionId, uint64_t> callees;
  std::vector<std::vector<CallValue>> values;
  std::minstd_rand random;
};

struct Population {
  static constexpr size_t kMostKept = 1000;

  uint64_t all_calls() const { return ordinary.count + slowest.size() + unkept_slow_calls; }

  CallSums ordinary;
  std::vector<SlowCall> slowest;  // A heap with the quickest on top.
  uint64_t unkept_slow_calls = 0;
  Histogram durations;
  Duration longest{};
  CallPath callers;  // As last seen in a stack.
};

}  // namespace bg
