// What the timeline formats share: the stream as slices on lanes, and marks at moments.
//
// A track's calls are one lane and its samples another, so that the two are never mixed. Samples
// that follow each other are joined into slices as far as their stacks agree.
#pragma once

#include <string>
#include <vector>

#include "userspace/model/event.h"
#include "userspace/model/muted_functions.h"

namespace bg {

struct Lane {
  uint64_t id = 0;  // From 1, and never used again.
  Track track;
  bool sampled = false;

  // Whether it holds the calls on a thread's own stack.
  bool is_thread() const { return !sampled && track.kind == StackKind::kThread; }
  // "worker 1234", "goroutine 7", "worker 1234 (sampled)". Arbitrary bytes.
  std::string Name() const;
};

// Times are the clock's, from the start of the run. They include the cost of probes.
struct Slice {
  FunctionId function = 0;
  uint32_t depth = 0;
  Duration start{};
  bool estimated = false;
  // A muted caller. It is drawn around the calls inside it, and its own length is not known.
  bool is_context = false;
};

class TimelineSink : public EventSink {
 public:
  explicit TimelineSink(const Catalog& catalog) : catalog_(catalog), muted_(catalog) {}

  void OnBegin(const Run& run) final;
  void OnTrack(TrackId id, const Track& track) final;
  void OnTrackEnd(TrackId id) final;
  void OnEnter(const Enter& enter) final;
  void OnExit(const Exit& exit) final;
  void OnGap(const Gap& gap) final;
  void OnSample(const Sample& sample) final;
  void OnNotice(const Notice& notice) final;
  void OnMuting(const Muting& muting) final;
  void OnEnd(const Outcome& outcome) final;

 protected:
  // Before the lane's first slice or mark, and again if its names change.
  virtual void OnLane(const Lane& lane) = 0;
  // `values` are the arguments or results, and then whatever makes the slice less than exact.
  virtual void OnSliceBegin(const Lane& lane, const Slice& slice,
                            std::span<const Value> values) = 0;
  virtual void OnSliceEnd(const Lane& lane, const Slice& slice, Duration end,
                          std::span<const Value> values) = 0;
  // Something missing or estimated. With no lane, it is about the whole run.
  virtual void OnMark(const Lane* lane, Duration time, const std::string& name,
                      const std::string& detail) = 0;
  virtual void OnFinish() {}

  const Catalog& catalog() const { return catalog_; }
  Duration Elapsed(Timestamp time) const { return std::max(time - start_, Duration::zero()); }

 private:
  struct OpenLane {
    Lane lane;
    std::vector<Slice> stack;
    Duration sampled_until{};
    Duration drawn_until{};  // Where the latest slice of a call began or ended.
  };
  struct TrackLanes {
    OpenLane calls;
    OpenLane samples;
  };

  OpenLane& Described(OpenLane& open);
  void EndSampledSlices(OpenLane& open, size_t depth);

  const Catalog& catalog_;
  MutedFunctions muted_;
  Timestamp start_;
  Duration sample_period_{};
  std::vector<TrackLanes> tracks_;
  uint64_t lanes_ = 0;
  uint64_t placed_losses_ = 0;
  std::vector<Value> values_;
};

}  // namespace bg
