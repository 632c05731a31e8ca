// Collects the outermost calls of a stream, each with where its time went, and explains the slow
// ones. With -F in front, those are the calls of that function. Otherwise they are stretches.
//
// Time on a CPU comes from the best that the run has: activities, samples, or probed calls.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "userspace/analysis/explain/population.h"
#include "userspace/analysis/explain/probed_paths.h"
#include "userspace/model/activity_log.h"
#include "userspace/model/muted_functions.h"
#include "userspace/model/span.h"

namespace bg {

class Explainer final : public SpanSink {
 public:
  // With no `threshold` it takes the run's, or else looks among the slowest 1%. Unless they
  // `are_named`, it passes over calls in the kernel.
  Explainer(const Catalog& catalog, std::optional<Duration> threshold, bool are_named)
      : catalog_(catalog),
        threshold_(threshold),
        are_named_(are_named),
        muted_(catalog),
        paths_(catalog) {}

  void OnBegin(const Run& run) override;
  void OnTrack(TrackId id, const Track& track) override;
  void OnSample(const Sample& sample) override;
  void OnActivity(const Activity& activity) override { activities_.Add(activity); }
  void OnOrdinaryCalls(const OrdinaryCalls& calls) override;
  void OnMuting(const Muting& muting) override { muted_.OnMuting(muting); }

  // After the end.
  Explanation Explain() const;

 private:
  // What has been seen inside the outermost call of a track.
  struct OpenCall {
    Track thread;
    bool is_wanted = false;
    absl::flat_hash_map<uint32_t, Duration> probed;  // By the number of the path.
    absl::flat_hash_map<FunctionId, uint64_t> callees;
    std::map<FunctionId, std::pair<Duration, std::vector<Value>>> values;
  };

  void OnSpanBegin(Span& span, const Span* parent) override;
  void OnSpanEnd(const Span& span, const Span* parent) override;

  bool TakesTimeFromProbes(const Track& track) const;
  CallPart PartOf(const Activity& activity, FunctionId function);
  SlowCall Describe(OpenCall& open, const Span& span);
  void Add(FunctionId function, SlowCall call);

  const Catalog& catalog_;
  std::optional<Duration> threshold_;
  const bool are_named_;
  Run run_;
  MutedFunctions muted_;
  ProbedPaths paths_;
  ActivityLog activities_;
  std::vector<OpenCall> tracks_;
  std::map<FunctionId, Population> populations_;
};

}  // namespace bg
