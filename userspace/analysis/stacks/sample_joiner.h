// Puts the samples that are taken beside a trace into its stream. Of their user frames only the
// traced functions are kept, so that samples and calls fall on the same paths.
#pragma once

#include <unordered_map>
#include <vector>

#include "userspace/analysis/stacks/probe_index.h"
#include "userspace/analysis/stacks/track_pool.h"

namespace bg {

class SampleJoiner final : public EventSink {
 public:
  SampleJoiner(const Catalog& catalog, ProbeIndex& probes, TrackPool& tracks, EventSink& sink)
      : catalog_(catalog), probes_(probes), tracks_(tracks), sink_(sink) {}

  void OnTrack(TrackId id, const Track& track) override;
  void OnTrackEnd(TrackId id) override;
  void OnSample(const Sample& sample) override;
  void OnNotice(const Notice& notice) override;

 private:
  const Catalog& catalog_;
  ProbeIndex& probes_;
  TrackPool& tracks_;
  EventSink& sink_;
  std::unordered_map<TrackId, TrackId> own_ids_;
  std::unordered_map<FunctionId, FunctionId> traced_as_;
  std::vector<SampledFrame> frames_;
};

}  // namespace bg
