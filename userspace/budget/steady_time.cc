#include "userspace/budget/steady_time.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace bg {
namespace {

constexpr Duration kStep = std::chrono::milliseconds(10);
// It takes a few turns to learn which functions are steady, so the latest steps are summed again.
constexpr size_t kUnsettledSteps = 300;
constexpr size_t kMostSteps = 6000;

}  // namespace

void SteadyTime::AddSample(Timestamp time, FunctionKey function, double cpu_seconds) {
  if (since_ == Timestamp()) since_ = time;
  samples_.push_back({time, function, static_cast<float>(cpu_seconds)});
}

void SteadyTime::Review(const std::function<bool(FunctionKey)>& is_steady) {
  const auto settled_until = [this] { return since_ + kStep * static_cast<int>(settled_steps_); };
  sums_.resize(settled_steps_ + 1);
  for (const Sample& sample : samples_) {
    if (sample.time < settled_until()) continue;
    const size_t end = (sample.time - since_) / kStep + 1;
    if (end >= sums_.size()) sums_.resize(end + 1);
    if (is_steady(sample.function)) sums_[end] += sample.cpu_seconds;
  }
  const auto unsettled = sums_.begin() + static_cast<ptrdiff_t>(settled_steps_);
  std::partial_sum(unsettled, sums_.end(), unsettled);

  for (; sums_.size() > kMostSteps; since_ += kStep) sums_.pop_front();
  settled_steps_ = sums_.size() - std::min(sums_.size(), kUnsettledSteps);
  std::erase_if(samples_, [&](const Sample& sample) { return sample.time < settled_until(); });
}

Timestamp SteadyTime::until() const { return since_ + kStep * static_cast<int>(sums_.size() - 1); }

double SteadyTime::SumAt(Timestamp time) const {
  if (time >= until()) return sums_.back();
  const double steps = ToSeconds(std::max(time, since_) - since_) / ToSeconds(kStep);
  const size_t step = std::min(static_cast<size_t>(steps), sums_.size() - 1);
  return std::lerp(sums_[step], sums_[std::min(step + 1, sums_.size() - 1)],
                   steps - static_cast<double>(step));
}

}  // namespace bg
