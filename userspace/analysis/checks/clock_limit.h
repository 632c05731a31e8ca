#pragma once

#include <algorithm>
#include <cmath>

#include "userspace/model/run.h"

namespace bg {

// The most that samples may add up to on one stack while `clock` passes. They are drawn at random,
// so their sum strays: this allows five standard deviations, and a tenth for the ticks that stand
// for the pauses between them. Under a budget they come less often than the run's period says.
inline Duration MostSampledIn(Duration clock, const Run& run) {
  constexpr double kLongest = 0x1p62;
  constexpr Duration kSparsePeriod = std::chrono::milliseconds(10);
  const auto time = static_cast<double>(std::max(clock, Duration(0)).count());
  const auto period = static_cast<double>(std::max(run.sample_period, kSparsePeriod).count());
  return Duration(
      std::llround(std::min(1.1 * time + 5 * std::sqrt(time * period) + period, kLongest)));
}

}  // namespace bg
