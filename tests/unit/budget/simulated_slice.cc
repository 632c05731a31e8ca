#include "tests/unit/budget/simulated_slice.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace bg {
namespace {

constexpr int kMostDrawsInSlice = 96;

double TimeToReach(double amount, double rate) {
  return rate > 0 ? std::max(amount, 0.0) / rate : std::numeric_limits<double>::infinity();
}

}  // namespace

SimulatedSlice::SimulatedSlice(CountingSlice slice, const Target& target, Timestamp now,
                               std::mt19937& random)
    : slice_(std::move(slice)),
      target_(target),
      random_(random),
      counts_{.since = now, .until = now},
      draws_left_(slice_.limit == Duration::max() ? INT32_MAX : kMostDrawsInSlice) {
  counts_.calls.resize(slice_.functions.size());
  counts_.calls_in_cycles.resize(slice_.functions.size());
  for (size_t index = 0; index < slice_.functions.size(); ++index)
    phases_.push_back(std::uniform_real_distribution()(random_));
}

SimulatedSlice::Event SimulatedSlice::NextEvent(const ProbeGroup& probes, Timestamp now) const {
  double cut = TimeToReach(ToSeconds(slice_.limit) - cost_, probes.load);
  if (!slice_.follows_cycles) return {cut, true};
  double way = 1 - phases_[0];
  if (has_cycles()) {
    const double ripe =
        std::min(ToSeconds(slice_.length) - ToSeconds(now - counts_.since),
                 TimeToReach(ToSeconds(slice_.enough) - cost_ + cost_before_cycles_, probes.load));
    way += std::max(std::ceil(ripe * probes.rates[0] - way), 0.0);
  } else {
    cut = std::min(cut, TimeToReach(2 * ToSeconds(slice_.enough) - cost_, probes.load));
  }
  const double call = TimeToReach(way, probes.rates[0]);
  return {std::min(cut, call), cut <= call};
}

void SimulatedSlice::Count(size_t index, uint32_t calls) {
  if (calls == 0) return;
  counts_.calls[index] += calls;
  if (has_cycles()) counts_.calls_in_cycles[index] += calls;
  CountingSlice::Counted& counted = slice_.functions[index];
  if (counted.draw_period == 0) return;
  int draws = std::poisson_distribution(static_cast<double>(calls) / counted.draw_period)(random_);
  if (std::exchange(counted.draws_first, false)) draws = std::max(draws, 1);
  draws = std::min(draws, draws_left_);
  draws_left_ -= draws;
  drawn_.insert(drawn_.end(), draws, counted.function);
}

void SimulatedSlice::Flow(const ProbeGroup& probes, double seconds, bool ends_at_reference) {
  cost_ += probes.load * seconds;
  for (size_t index = 0; index < phases_.size(); ++index) {
    const double expected = probes.rates[index] * seconds;
    if (expected == 0) continue;
    const bool is_reference = index == 0 && slice_.follows_cycles;
    if (target_.functions[slice_.functions[index].function].is_by_chance && !is_reference) {
      Count(index, std::poisson_distribution<uint32_t>(expected)(random_));
    } else if (is_reference && ends_at_reference) {
      Count(index, std::lround(std::exchange(phases_[index], 0) + expected) - 1);
    } else {
      double whole = 0;
      phases_[index] = std::modf(phases_[index] + expected, &whole);
      Count(index, static_cast<uint32_t>(whole));
    }
  }
}

std::vector<FunctionKey> SimulatedSlice::Advance(const ProbeGroup& probes, Timestamp from,
                                                 Timestamp to) {
  for (double left = ToSeconds(to - from); is_open();) {
    const Event event = NextEvent(probes, to - FromSeconds(left));
    if (event.seconds > left) {
      Flow(probes, left, false);
      counts_.until = to;
      break;
    }
    Flow(probes, event.seconds, !event.is_cut);
    left -= event.seconds;
    counts_.until = to - FromSeconds(left);
    if (event.is_cut) {
      Cut();
    } else if (has_cycles()) {
      counts_.state = SliceCounts::State::kDone;
    } else {
      counts_.first_cycle = counts_.until;
      cost_before_cycles_ = cost_;
      Count(0, 1);
    }
  }
  return std::exchange(drawn_, {});
}

SliceCounts SimulatedSlice::Read() const {
  SliceCounts counts = counts_;
  counts.cost = FromSeconds(cost_);
  return counts;
}

}  // namespace bg
