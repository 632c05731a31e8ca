// Puts the samples that are taken beside a trace into its stream. Of their user frames only the
// traced functions are kept, so that samples and calls fall on the same paths. Where a stack ends
// in a library with no probes, below a muted function, that library's frames are kept too.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "userspace/analysis/stacks/probe_index.h"
#include "userspace/analysis/stacks/track_pool.h"

namespace bg {

class SampleJoiner final : public EventSink {
 public:
  SampleJoiner(const Catalog& catalog, ProbeIndex& probes, TrackPool& tracks,
               std::function<bool(const Module&)> shows_library, EventSink& sink)
      : catalog_(catalog),
        probes_(probes),
        tracks_(tracks),
        shows_library_(std::move(shows_library)),
        sink_(sink) {}

  void OnTrack(TrackId id, const Track& track) override;
  void OnTrackEnd(TrackId id) override;
  void OnSample(const Sample& sample) override;
  void OnNotice(const Notice& notice) override;

 private:
  struct Role {
    FunctionState* traced = nullptr;
    bool is_in_shown_library = false;
  };

  Role RoleOfFrame(FunctionId id);

  const Catalog& catalog_;
  ProbeIndex& probes_;
  TrackPool& tracks_;
  const std::function<bool(const Module&)> shows_library_;
  EventSink& sink_;
  std::unordered_map<TrackId, TrackId> own_ids_;
  std::unordered_map<FunctionId, Role> roles_;
  uint64_t version_of_roles_ = 0;
  std::vector<SampledFrame> frames_;
};

}  // namespace bg
