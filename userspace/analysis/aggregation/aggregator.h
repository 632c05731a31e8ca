// Merges a stream into a Profile. Memory grows with the number of call paths, up to a limit, and
// never with the number of events.
#pragma once

#include <memory>

#include "userspace/model/muted_functions.h"
#include "userspace/model/profile.h"
#include "userspace/model/span.h"

namespace bg {

class Aggregator : public SpanSink {
 public:
  static constexpr size_t kDefaultPathLimit = 500'000;

  explicit Aggregator(const Catalog& catalog, size_t path_limit = kDefaultPathLimit);
  // For one of many that share a stream: the caller keeps `muted` up to date for them all.
  Aggregator(const Catalog& catalog, const MutedFunctions& muted);
  ~Aggregator() override;

  // All that has come so far. Calls that are still open count as unfinished at the latest time.
  Profile Snapshot() const;
  // Whether the function has been in a call, a sample or an estimate.
  bool HasMet(FunctionId function) const;

  void OnBegin(const Run& run) override;
  void OnTrack(TrackId id, const Track& track) override;
  void OnTrackEnd(TrackId id) override;
  void OnGap(const Gap& gap) override;
  void OnSample(const Sample& sample) override;
  void OnCallSample(const CallSample& sample) override;
  void OnEstimate(const Estimate& estimate) override;
  void OnNotice(const Notice& notice) override;
  void OnMuting(const Muting& muting) override;
  void OnProgress(const Progress& progress) override;
  void OnEnd(const Outcome& outcome) override;

 private:
  struct State;

  void OnSpanBegin(Span& span, const Span* parent) override;
  void OnSpanEnd(const Span& span, const Span* parent) override;

  std::unique_ptr<State> state_;
};

}  // namespace bg
