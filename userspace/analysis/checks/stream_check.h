// Checks what must hold in any stream, before a filter or a view has touched it. It changes no
// event, and adds a notice of kInconsistentTimes for the first breach of each rule.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "userspace/model/event.h"

namespace bg {

class StreamCheck final : public EventStage {
 public:
  StreamCheck(const Catalog& catalog, EventSink& next) : EventStage(next), catalog_(catalog) {}

  void OnBegin(const Run& run) override;
  void OnTrack(TrackId id, const Track& track) override;
  void OnTrackEnd(TrackId id) override;
  void OnEnter(const Enter& enter) override;
  void OnExit(const Exit& exit) override;
  void OnSample(const Sample& sample) override;
  void OnNotice(const Notice& notice) override;
  void OnEnd(const Outcome& outcome) override;

 private:
  enum class Rule : uint8_t {
    kCallsLieInRun,
    kCallsFitCallers,
    kCostOnlyGrows,
    kUserCodeIsOutermost,
    kSamplesFitClock,
  };

  struct TrackState {
    Pid tid = 0;
    Timestamp time = Timestamp::min();
    Duration probe_cost{};
    size_t kernel_depth = 0;  // The open frames from the outermost of the kernel's on.
    Duration sampled{};
  };

  void Advance(TrackState& track, Timestamp time, Duration probe_cost);
  template <typename Describe>
  void Report(Rule rule, Timestamp time, Describe describe);

  const Catalog& catalog_;
  Run run_;
  std::vector<TrackState> tracks_;
  Timestamp latest_call_ = Timestamp::min();
  Timestamp latest_sample_ = Timestamp::min();
  std::pair<Duration, Pid> most_sampled_;  // On one track, and its thread.
  std::set<Rule> broken_;
  std::set<size_t> told_;  // Hashes of details.
};

}  // namespace bg
