// The call tree of the latest part of a stream that may never end.
#pragma once

#include <set>

#include "userspace/analysis/aggregation/aggregator.h"

namespace bg {

// Two aggregators take turns to start afresh, and the older one is shown.
class RecentCalls final : public EventSink {
 public:
  RecentCalls(const Catalog& catalog, Duration period) : catalog_(catalog), period_(period) {}

  // Reaches back between one period and two. It has a catalog of its own, so any thread may use it.
  Profile Snapshot() const;

  void OnBegin(const Run& run) override;
  void OnTrack(TrackId id, const Track& track) override;
  void OnTrackEnd(TrackId id) override;
  void OnEnter(const Enter& enter) override;
  void OnExit(const Exit& exit) override;
  void OnGap(const Gap& gap) override;
  void OnSample(const Sample& sample) override;
  void OnCallSample(const CallSample& sample) override;
  void OnEstimate(const Estimate& estimate) override;
  void OnMuting(const Muting& muting) override;
  void OnProgress(const Progress& progress) override;

 private:
  struct OpenTrack {
    std::optional<Track> track;
    std::vector<FunctionId> calls;
    Duration probe_cost{};
  };

  struct Part {
    std::unique_ptr<Aggregator> aggregator;
    uint64_t lost_before = 0;
  };

  void StartPart(const Progress& progress);

  const Catalog& catalog_;
  const Duration period_;
  Run run_;  // With the start of the newest part.
  std::vector<OpenTrack> tracks_;
  std::set<FunctionId> muted_;
  std::vector<Part> parts_;  // Oldest first.
};

}  // namespace bg
