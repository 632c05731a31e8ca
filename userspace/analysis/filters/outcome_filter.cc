#include "userspace/analysis/filters/filter_stages.h"

namespace bg {
namespace {

// Only the open calls are held back, so memory goes with the depth of the stacks.
class OutcomeFilter final : public EventStage {
 public:
  OutcomeFilter(const Filters& filters, const Catalog& catalog, EventSink& next)
      : EventStage(next),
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
      if (TimeInside(enter, exit) < min_time_ ||
          (goals_.has_patterns() && !goals_.Contains(enter.function))) {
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
    Sample cut = BeforeHeldCalls(sample);
    while (goals_.has_patterns() && !cut.frames.empty() &&
           !goals_.Contains(cut.frames.back().function)) {
      cut.frames = cut.frames.first(cut.frames.size() - 1);
    }
    if (!cut.frames.empty()) next().OnSample(cut);
  }

 private:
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
