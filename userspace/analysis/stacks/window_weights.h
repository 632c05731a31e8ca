// What each call of a muted function, seen in a window, stands for.
//
// Below a function that keeps its probes, the answer is as good as exact: its calls in all, over
// its calls in the window. Elsewhere it is the anchors' estimate for the window as a whole.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "userspace/model/event.h"

namespace bg {

class WindowWeights {
 public:
  // One of the two is set.
  struct Step {
    Enter* enter = nullptr;
    Exit* exit = nullptr;
  };

  void SetMuted(FunctionId function, bool is_muted);

  // `window` and then `rest` are the events of a period that lasted `period`. `weight` is the
  // anchors' estimate.
  void Apply(std::span<const Step> window, std::span<const Step> rest, float weight,
             Duration period);
  // For every event, in order: adds what Apply has found the probes to have cost beyond the
  // calibrated amount.
  void CarryCost(TrackId track, Duration& probe_cost) const;
  void ForgetTrack(TrackId track) { extra_cost_.erase(track); }

 private:
  bool IsMuted(FunctionId function) const {
    return function < is_muted_.size() && is_muted_[function];
  }
  // Returns, for each step, whether the time up to it was spent in a call with the anchors' weight.
  std::vector<bool> Weigh(std::span<const Step> window, std::span<const Step> rest, float weight);
  void FitTime(std::span<const Step> window, const std::vector<bool>& is_anchored, float weight,
               Duration period);

  std::vector<bool> is_muted_;
  // Calls of functions that keep their probes, for whose muted callees no window stands yet.
  std::unordered_map<FunctionId, uint64_t> uncovered_calls_;
  std::unordered_map<TrackId, Duration> extra_cost_;
};

}  // namespace bg
