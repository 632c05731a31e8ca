#include "userspace/analysis/stacks/window_weights.h"

#include <algorithm>

namespace bg {
namespace {

using Step = WindowWeights::Step;

TrackId TrackOf(const Step& step) {
  return step.enter != nullptr ? step.enter->track : step.exit->track;
}
Timestamp TimeOf(const Step& step) {
  return step.enter != nullptr ? step.enter->time : step.exit->time;
}
Duration& CostOf(const Step& step) {
  return step.enter != nullptr ? step.enter->probe_cost : step.exit->probe_cost;
}

// For each Enter, the Exit that it has among `steps`, or null.
std::vector<const Exit*> ExitsOf(std::span<const Step> steps) {
  std::vector<const Exit*> exits(steps.size());
  std::unordered_map<TrackId, std::vector<size_t>> open;
  for (size_t i = 0; i < steps.size(); ++i) {
    std::vector<size_t>& stack = open[TrackOf(steps[i])];
    if (steps[i].enter != nullptr) {
      stack.push_back(i);
    } else if (!stack.empty()) {
      exits[stack.back()] = steps[i].exit;
      stack.pop_back();
    }
  }
  return exits;
}

// The anchors tell how the burst that ended the window went on. They say nothing of a few calls
// before a long silence. Returns the first step that they do speak for.
size_t StartOfBurst(std::span<const Step> window) {
  constexpr Duration kSilence = std::chrono::milliseconds(20);
  size_t start = 0;
  for (size_t i = 1; i < window.size() / 4; ++i) {
    if (TimeOf(window[i]) - TimeOf(window[i - 1]) > kSilence) start = i;
  }
  return start;
}

// A call that the end of the window cut short may be the very one that made the burst.
void ForgetCutCalls(std::span<const Step> window, std::vector<const Exit*>& exits) {
  std::unordered_map<TrackId, Timestamp> last_returns;
  for (const Step& step : window) {
    if (step.exit != nullptr && step.exit->ending != Ending::kUnseen)
      last_returns[step.exit->track] = step.exit->time;
  }
  for (const Exit*& exit : exits) {
    if (exit != nullptr && exit->ending == Ending::kUnseen &&
        exit->time > last_returns[exit->track])
      exit = nullptr;
  }
}

}  // namespace

void WindowWeights::SetMuted(FunctionId function, bool is_muted) {
  if (function >= is_muted_.size()) is_muted_.resize(function + 1);
  is_muted_[function] = is_muted;
}

void WindowWeights::Apply(std::span<const Step> window, std::span<const Step> rest, float weight,
                          Duration period) {
  const auto before = extra_cost_;
  FitTime(window, Weigh(window, rest, weight), weight, period);
  // CarryCost will add the new sums to the window's events as well, which have their share already.
  for (const Step& step : window) {
    const auto earlier = before.find(TrackOf(step));
    CostOf(step) -=
        extra_cost_[TrackOf(step)] - (earlier != before.end() ? earlier->second : Duration());
  }
}

std::vector<bool> WindowWeights::Weigh(std::span<const Step> window, std::span<const Step> rest,
                                       float weight) {
  std::vector<const Exit*> exits = ExitsOf(window);
  ForgetCutCalls(window, exits);
  const size_t burst = StartOfBurst(window);
  const auto is_exact_call = [&](const Step& step) {
    return step.enter != nullptr && step.enter->beginning == Beginning::kCalled &&
           !IsMuted(step.enter->function);
  };
  std::unordered_map<FunctionId, uint64_t> calls_in_window;
  for (size_t i = 0; i < window.size(); ++i) {
    if (is_exact_call(window[i]) && exits[i] != nullptr)
      ++calls_in_window[window[i].enter->function];
  }
  for (const Step& step : rest) {
    if (is_exact_call(step)) ++uncovered_calls_[step.enter->function];
  }

  struct Frame {
    std::optional<float> weight_below;  // Unset where the anchors' holds.
    bool is_anchored = false;
  };
  std::unordered_map<TrackId, std::vector<Frame>> stacks;
  std::vector<bool> is_anchored(window.size());
  for (size_t i = 0; i < window.size(); ++i) {
    std::vector<Frame>& stack = stacks[TrackOf(window[i])];
    is_anchored[i] = !stack.empty() && stack.back().is_anchored;
    Enter* enter = window[i].enter;
    if (enter == nullptr) {
      if (!stack.empty()) stack.pop_back();
      continue;
    }
    Frame frame{stack.empty() ? std::nullopt : stack.back().weight_below};
    if (exits[i] != nullptr && is_exact_call(window[i])) {
      frame.weight_below = 1 + static_cast<float>(uncovered_calls_[enter->function]) /
                                   static_cast<float>(calls_in_window[enter->function]);
    } else if (exits[i] != nullptr && enter->beginning == Beginning::kCalled) {
      enter->weight = frame.weight_below.value_or(i < burst ? 1 : weight);
      frame.is_anchored = !frame.weight_below && i >= burst;
    }
    stack.push_back(frame);
  }
  for (const auto& [function, calls] : calls_in_window) uncovered_calls_.erase(function);
  return is_anchored;
}

// In a window nearly all time goes to probes, so a small error in their cost is a large one in
// what is left, and the weight multiplies it. But a thread cannot have spent more time than passed.
void WindowWeights::FitTime(std::span<const Step> window, const std::vector<bool>& is_anchored,
                            float weight, Duration period) {
  struct Tally {
    Timestamp own_time;  // The clock less the cost of probes, at the track's last step.
    Duration anchored{};
    Duration extra{};
  };
  std::unordered_map<TrackId, Tally> tallies;
  std::vector<Duration> lengths(window.size());
  for (size_t i = 0; i < window.size(); ++i) {
    Tally& tally = tallies[TrackOf(window[i])];
    const Timestamp own_time = TimeOf(window[i]) - CostOf(window[i]);
    if (is_anchored[i]) lengths[i] = std::max(own_time - tally.own_time, Duration());
    tally.anchored += lengths[i];
    tally.own_time = own_time;
  }
  for (size_t i = 0; i < window.size(); ++i) {
    Tally& tally = tallies[TrackOf(window[i])];
    const double claimed = static_cast<double>(tally.anchored.count()) * weight;
    const double excess = claimed > 0 ? 1 - static_cast<double>(period.count()) / claimed : 0;
    if (excess > 0) tally.extra += std::chrono::ceil<Duration>(lengths[i] * excess);
    CostOf(window[i]) += tally.extra;
  }
  for (const auto& [track, tally] : tallies) extra_cost_[track] += tally.extra;
}

void WindowWeights::CarryCost(TrackId track, Duration& probe_cost) const {
  if (const auto extra = extra_cost_.find(track); extra != extra_cost_.end())
    probe_cost += extra->second;
}

}  // namespace bg
