#include "userspace/budget/thinning.h"

#include <cmath>
#include <limits>

namespace bg {
namespace {

// Long enough that a single event does not look like a flood.
constexpr std::chrono::duration<double> kThinningMemory = std::chrono::milliseconds(50);
// Some of the budget is left for recording, whatever the fixed cost.
constexpr double kLargestFixedPart = 0.75;
constexpr double kLongestThinningPeriod = 1 << 16;

}  // namespace

void Thinning::Update(Timestamp now, std::span<const Duration> spent, Duration fixed) {
  if (now <= updated_) return;
  const std::chrono::duration<double> elapsed = now - updated_;
  updated_ = now;
  const double news = 1 - std::exp(-elapsed / kThinningMemory);
  const double fixed_share = std::min(fixed / elapsed, allowance_.share() * kLargestFixedPart);
  fixed_share_ += news * (fixed_share - fixed_share_);
  allowance_.Advance(now);
  allowance_.Spend(std::chrono::duration_cast<Duration>(elapsed * fixed_share));
  for (size_t index = 0; index < demands_.size(); ++index) {
    allowance_.Spend(spent[index]);
    demands_[index] += news * (spent[index] / elapsed * periods_[index] - demands_[index]);
  }

  const bool is_overdrawn = allowance_.level() < Duration();
  if (!is_overdrawn && !is_thinning_) return;
  const double share = allowance_.share() - fixed_share_;
  const double level = LevelFor(is_overdrawn ? share / 2 : share);
  is_thinning_ = std::isfinite(level);
  for (size_t index = 0; index < demands_.size(); ++index) {
    periods_[index] = static_cast<uint32_t>(
        std::clamp(std::ceil(demands_[index] / level), 1.0, kLongestThinningPeriod));
  }
}

double Thinning::LevelFor(double share) const {
  std::vector<double> demands = demands_;
  std::erase(demands, 0);
  std::sort(demands.begin(), demands.end());
  for (size_t index = 0; index < demands.size(); ++index) {
    const double level = share / static_cast<double>(demands.size() - index);
    if (demands[index] > level) return level;
    share -= demands[index];
  }
  return std::numeric_limits<double>::infinity();
}

}  // namespace bg
