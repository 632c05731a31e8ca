#pragma once

#include <vector>

#include "userspace/model/event.h"

namespace bg {

// Aborts at the first event that breaks a rule of model/event.h.
class StreamRules : public EventSink {
 public:
  explicit StreamRules(const Catalog& catalog) : catalog_(catalog) {}

  bool has_begun() const { return has_begun_; }
  bool has_ended() const { return has_ended_; }

  void OnBegin(const Run& run) override;
  void OnTrack(TrackId id, const Track& track) override;
  void OnTrackEnd(TrackId id) override;
  void OnEnter(const Enter& enter) override;
  void OnExit(const Exit& exit) override;
  void OnGap(const Gap& gap) override { Advance(gap.track, gap.time); }
  void OnSample(const Sample& sample) override;
  void OnCallSample(const CallSample& sample) override;
  void OnEstimate(const Estimate& estimate) override;
  void OnEnd(const Outcome& outcome) override;

 protected:
  const Catalog& catalog() const { return catalog_; }

 private:
  struct TrackState {
    bool is_live = false;
    size_t depth = 0;
    Timestamp time = Timestamp::min();
    Duration probe_cost{};
  };

  TrackState& Advance(TrackId id, Timestamp time);

  const Catalog& catalog_;
  std::vector<TrackState> tracks_;
  bool has_begun_ = false;
  bool has_ended_ = false;
};

}  // namespace bg
