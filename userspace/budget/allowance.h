// A token bucket of time.
#pragma once

#include <algorithm>

#include "userspace/base/units.h"

namespace bg {

class Allowance {
 public:
  // It starts full, and gains `share` of the time that passes.
  Allowance(double share, Duration capacity, Timestamp now)
      : share_(share), capacity_(capacity), level_(capacity), updated_(now) {}

  double share() const { return share_; }
  Duration capacity() const { return capacity_; }
  Duration level() const { return level_; }  // Below zero when it is overdrawn.

  void Advance(Timestamp now) {
    level_ = std::min(capacity_,
                      level_ + std::chrono::duration_cast<Duration>((now - updated_) * share_));
    updated_ = now;
  }
  void Spend(Duration cost) { level_ -= cost; }
  void Refill(Duration level) { level_ = level; }
  void SetTerms(double share, Duration capacity) {
    share_ = share;
    capacity_ = capacity;
    level_ = std::min(level_, capacity);
  }

 private:
  double share_;
  Duration capacity_;
  Duration level_;
  Timestamp updated_;
};

}  // namespace bg
