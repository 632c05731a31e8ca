#include "userspace/budget/calls_from_samples.h"

#include <algorithm>
#include <cmath>

namespace bg {
namespace {

using namespace std::chrono_literals;

constexpr Duration kNearTurn = 25ms;
// By then the samples near it have been read.
constexpr Duration kAgeOfRipeTurn = 100ms;
constexpr double kFewestTurns = 3.5;
constexpr double kFewestSightings = 30;
constexpr double kKeptOfOlderTurns = 0.99;

}  // namespace

void CallsFromSamples::AddSighting(Timestamp time, double cpu_seconds) {
  cpu_seconds_ += cpu_seconds;
  ++sightings_;
  for (Turn& turn : turns_) {
    if (std::chrono::abs(time - turn.time) >= kNearTurn) continue;
    turn.cpu_seconds += cpu_seconds;
    ++sightings_near_turns_;
  }
  if (!latest_.empty() && time - latest_.front().first > 4 * kNearTurn)
    std::erase_if(latest_, [&](const auto& each) { return time - each.first > 2 * kNearTurn; });
  latest_.emplace_back(time, cpu_seconds);
}

void CallsFromSamples::AddTurn(const WorkClock& clock, Timestamp time, double ratio) {
  std::erase_if(turns_, [&](const Turn& turn) {
    if (time - turn.time < kAgeOfRipeTurn) return false;
    const double calls =
        turn.ratio * (clock.At(turn.time + kNearTurn).work - clock.At(turn.time - kNearTurn).work);
    const auto add = [](double& sum, double value) { sum = sum * kKeptOfOlderTurns + value; };
    add(sums_.turns, 1);
    add(sums_.calls, calls);
    add(sums_.cpu, turn.cpu_seconds);
    add(sums_.calls_calls, calls * calls);
    add(sums_.calls_cpu, calls * turn.cpu_seconds);
    add(sums_.cpu_cpu, turn.cpu_seconds * turn.cpu_seconds);
    return true;
  });
  ++turn_count_;
  if (latest_.empty()) return;
  Turn& turn = turns_.emplace_back(Turn{time, ratio});
  for (const auto& [seen, seconds] : latest_) {
    if (std::chrono::abs(seen - time) >= kNearTurn) continue;
    turn.cpu_seconds += seconds;
    ++sightings_near_turns_;
  }
}

double CallsFromSamples::MissedFactor(Duration length) const {
  const double part =
      std::min(turn_count_ * 2 * ToSeconds(kNearTurn) / std::max(ToSeconds(length), 1e-3), 1.0);
  // Only what chance cannot explain.
  const double near = sightings_near_turns_ + 3 * std::sqrt(sightings_near_turns_) + 2;
  return std::max(sightings_ * part / near, 1.0);
}

UncertainCalls CallsFromSamples::Blend(UncertainCalls by_turns) const {
  if (sums_.turns < kFewestTurns || sightings_ < kFewestSightings || sums_.cpu <= 0 ||
      sums_.calls <= 0) {
    return by_turns;
  }
  const double rate = sums_.calls / sums_.cpu;
  const double calls = rate * cpu_seconds_;
  const double residuals =
      std::max(sums_.calls_calls - 2 * rate * sums_.calls_cpu + rate * rate * sums_.cpu_cpu, 0.0) *
      sums_.turns / (sums_.turns - 2);
  const double variance =
      calls * calls * (residuals / (sums_.calls * sums_.calls) + 1 / sightings_);
  // Both come from the same turns, so the blend is no surer than the surer of them.
  const double weight = by_turns.variance / (by_turns.variance + variance);
  return {std::lerp(by_turns.calls, calls, weight), std::min(by_turns.variance, variance)};
}

}  // namespace bg
