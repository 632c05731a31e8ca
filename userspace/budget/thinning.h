// Keeps classes of events within a budget by recording only one in so many of the frequent ones.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "userspace/budget/allowance.h"

namespace bg {

class Thinning {
 public:
  // Nothing is thinned until the allowance has run out.
  Thinning(size_t classes, Allowance allowance, Timestamp now)
      : allowance_(allowance), updated_(now), demands_(classes), periods_(classes, 1) {}

  // What the recorded events of each class have cost since the last call, and `fixed`, what was
  // spent on events whether they were recorded or not.
  void Update(Timestamp now, std::span<const Duration> spent, Duration fixed);
  std::span<const uint32_t> periods() const { return periods_; }

 private:
  // The most that a class may take so that all together take `share`. Infinite if all fit.
  double LevelFor(double share) const;

  Allowance allowance_;
  Timestamp updated_;
  // As shares of the time that passes. A demand is what a class would take if it were not thinned.
  std::vector<double> demands_;
  double fixed_share_ = 0;
  std::vector<uint32_t> periods_;
  bool is_thinning_ = false;
};

}  // namespace bg
