#include "userspace/analysis/filters/filter_stages.h"

namespace bg {
namespace {

// Only the open calls are held back, so memory goes with the depth of the stacks.
class OutcomeFilter final : public MutingAwareStage {
 public:
  OutcomeFilter(const Filters& filters, const Catalog& catalog, EventSink& next)
      : MutingAwareStage(catalog, next),
        goals_(filters.paths_to, catalog),
        min_time_(filters.min_time.value_or(Duration(0))) {}

  void OnTrack(TrackId id, const Track& track) override {
    if (id >= held_.size()) held_.resize(id + 1);
    next().OnTrack(id, track);
  }

  void OnEnter(const Enter& enter) override { held_[enter.track].emplace_back(enter); }

  void OnExit(const Exit& exit) override {
    std::vector<HeldEnter>& held = held_[exit.track];
    if (!held.empty()) {
      const Enter& enter = held.back().enter;
      if (KnownTime(muted(), enter, exit) < min_time_ || !IsGoal(enter.function)) {
        held.pop_back();
        return;
      }
      for (const HeldEnter& call : held) next().OnEnter(call.Get());
      held.clear();
    }
    next().OnExit(exit);
  }

  void OnGap(const Gap& gap) override { next().OnGap(BeforeHeldCalls(gap)); }

  void OnSample(const Sample& sample) override {
    if (has_min_time() && StandsForTime(sample)) return;
    PassNarrowed(BeforeHeldCalls(sample), [&](std::vector<SampledFrame>& frames) {
      while (!frames.empty() && !IsGoal(frames.back().function)) frames.pop_back();
    });
  }

  void OnCallSample(const CallSample& sample) override {
    if (!has_min_time() && IsGoal(sample.frames.back().function)) next().OnCallSample(sample);
  }

  void OnEstimate(const Estimate& estimate) override {
    if (!has_min_time()) next().OnEstimate(estimate);
  }

 private:
  // Samples and estimates do not tell how long a call took, so none of them passes a least time.
  bool has_min_time() const { return min_time_ > Duration(0); }
  bool IsGoal(FunctionId function) { return !goals_.has_patterns() || goals_.Contains(function); }

  // The held calls may still follow, and a track's time must not go back.
  template <typename Event>
  Event BeforeHeldCalls(Event event) const {
    if (!held_[event.track].empty()) event.time = held_[event.track].front().enter.time;
    return event;
  }

  FunctionSet goals_;
  const Duration min_time_;
  // For each track, the open calls that have not been passed on: always the innermost ones.
  std::vector<std::vector<HeldEnter>> held_;
};

}  // namespace

Stage MakeOutcomeFilter(const Filters& filters, const Catalog& catalog, EventSink& next) {
  return std::make_unique<OutcomeFilter>(filters, catalog, next);
}

}  // namespace bg
