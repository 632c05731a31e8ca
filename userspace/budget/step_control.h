// Keeps the stacks that are taken of running and blocked threads within a budget, by the time that
// each stands for: the step.
#pragma once

#include <optional>

#include "userspace/base/units.h"

namespace bg {

class StepControl {
 public:
  // Since the start.
  struct Totals {
    Duration fixed{};   // The cost that no step lessens.
    Duration drawn{};   // The cost that falls as the step grows.
    int64_t ticks = 0;  // That found a target running.
  };

  // `percent` is of the targets' time on CPUs, and of at least one CPU. Zero is for no budget.
  // `floor` is the time of the quickest call that is of interest.
  StepControl(double percent, Duration floor);

  // Returns whether the step has changed.
  bool Update(Timestamp now, const Totals& totals);
  Duration step() const { return step_; }
  // The percentage that the fixed cost alone has taken so far, if that is beyond the budget.
  std::optional<double> Overrun() const;

 private:
  const double share_;
  const Duration shortest_step_;
  Duration step_;
  std::optional<Timestamp> updated_;
  Totals last_;
  std::chrono::duration<double> busy_{};
};

}  // namespace bg
