#pragma once

#include <map>
#include <set>
#include <vector>

#include "userspace/analysis/aggregation/aggregator.h"

namespace bg {

// A profile for each thread. A fiber or goroutine counts with the thread on which it was first
// seen.
class ThreadProfiles final : public EventSink {
 public:
  // Threads beyond this many share one profile, whose thread has the id 0.
  static constexpr size_t kThreadLimit = 4096;

  explicit ThreadProfiles(const Catalog& catalog) : catalog_(catalog), muted_(catalog) {}

  // After the end: of the threads that have anything to show, the one with the most time first.
  std::vector<Profile> Snapshot() const;

  void OnBegin(const Run& run) override;
  void OnTrack(TrackId id, const Track& track) override;
  void OnTrackEnd(TrackId id) override;
  void OnEnter(const Enter& enter) override { Route(&EventSink::OnEnter, enter); }
  void OnExit(const Exit& exit) override { Route(&EventSink::OnExit, exit); }
  void OnGap(const Gap& gap) override { Route(&EventSink::OnGap, gap); }
  void OnSample(const Sample& sample) override { Route(&EventSink::OnSample, sample); }
  void OnCallSample(const CallSample& sample) override { Route(&EventSink::OnCallSample, sample); }
  void OnEstimate(const Estimate& estimate) override;
  void OnMuting(const Muting& muting) override;
  void OnEnd(const Outcome& outcome) override;

 private:
  struct Thread {
    Thread(const Catalog& catalog, const MutedFunctions& muted) : aggregator(catalog, muted) {}

    Aggregator aggregator;
    TrackId tracks = 0;
    std::vector<TrackId> free_ids;
  };
  // Each aggregator gets ids of its own, so that they stay dense.
  struct Place {
    Thread* thread = nullptr;
    TrackId id = 0;
    bool is_shared = false;
  };

  template <typename Event>
  void Route(void (EventSink::*method)(const Event&), Event event) {
    const Place& place = places_[event.track];
    event.track = place.id;
    (place.thread->aggregator.*method)(event);
  }

  const Catalog& catalog_;
  Run run_;
  MutedFunctions muted_;
  std::set<FunctionId> ever_muted_;
  std::map<FunctionId, Estimate> estimates_;  // The sum of each function's.
  std::map<std::pair<Pid, Pid>, Thread> threads_;
  std::vector<Place> places_;
};

}  // namespace bg
