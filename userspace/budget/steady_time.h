// The CPU time that a loop spends in functions that it calls equally often in each cycle.
//
// That time goes up and down with the loop's rate, so samples show how the rate moves between two
// counts of the reference. If a write takes twice as long as a read, the parser that both use has
// half as many samples while the server writes.
#pragma once

#include <deque>
#include <functional>

#include "userspace/budget/probes.h"

namespace bg {

class SteadyTime {
 public:
  // `function` is the innermost on the sample's stack.
  void AddSample(Timestamp time, FunctionKey function, double cpu_seconds);
  // Sums up the latest samples again, by what is now known of their functions.
  void Review(const std::function<bool(FunctionKey)>& is_steady);

  // The time that the reviews so far cover.
  Timestamp since() const { return since_; }
  Timestamp until() const;
  double SecondsBetween(Timestamp from, Timestamp to) const { return SumAt(to) - SumAt(from); }

 private:
  struct Sample {
    Timestamp time;
    FunctionKey function = 0;
    float cpu_seconds = 0;
  };

  double SumAt(Timestamp time) const;

  std::deque<Sample> samples_;  // Those that are not in the settled steps.
  Timestamp since_;
  std::deque<double> sums_{0};  // Up to each step of time from `since_`.
  size_t settled_steps_ = 0;
};

}  // namespace bg
