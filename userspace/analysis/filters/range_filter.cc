#include <unordered_map>

#include "userspace/analysis/filters/filter_stages.h"

namespace bg {
namespace {

class RangeFilter final : public EventStage {
 public:
  RangeFilter(const Filters& filters, EventSink& next)
      : EventStage(next), first_(filters.from), last_(filters.until) {}

  void OnBegin(const Run& run) override {
    const auto resolve = [&](const Moment& moment) {
      return (moment.is_elapsed ? run.start : Timestamp()) + moment.time;
    };
    if (first_) from_ = resolve(*first_);
    if (last_) until_ = resolve(*last_);
    samples_are_time_ = run.samples_muted_functions;
    next().OnBegin(run);
  }

  void OnTrack(TrackId id, const Track& track) override {
    if (id >= tracks_.size()) tracks_.resize(id + 1);
    next().OnTrack(id, track);
  }

  void OnTrackEnd(TrackId id) override {
    tracks_[id] = {};
    next().OnTrackEnd(id);
  }

  void OnEnter(const Enter& enter) override {
    TrackState& track = tracks_[enter.track];
    if (Admits(enter.track, enter.time)) {
      ++track.open;
      next().OnEnter(enter);
    } else if (enter.time < from_) {
      track.earlier.emplace_back(enter);
    }
    track.probe_cost = enter.probe_cost;
  }

  void OnExit(const Exit& exit) override {
    TrackState& track = tracks_[exit.track];
    if (Admits(exit.track, exit.time)) {
      --track.open;
      next().OnExit(exit);
    } else if (!track.earlier.empty()) {
      track.earlier.pop_back();
    }
    track.probe_cost = exit.probe_cost;
  }

  void OnGap(const Gap& gap) override {
    if (Admits(gap.track, gap.time)) next().OnGap(gap);
  }

  void OnSample(const Sample& sample) override {
    if (!Admits(sample.track, sample.time)) return;
    Sample inside = sample;
    // A thread may have been blocked since long before the range.
    if (samples_are_time_ && first_) inside.span = std::min(sample.span, sample.time - from_);
    next().OnSample(inside);
  }

  // It may be ahead of its track's other events, so it takes the track across no end of the range.
  void OnCallSample(const CallSample& sample) override {
    if (sample.time >= from_ && sample.time <= until_) return next().OnCallSample(sample);
    CallSamples& outside = outside_[sample.frames.back().function];
    ++outside.count;
    outside.weight += sample.weight;
  }

  void OnActivity(const Activity& activity) override {
    Activity inside = activity;
    inside.what.time = activity.TimeWithin(std::max(from_, Timestamp()), until_);
    inside.end = std::min(activity.end, until_);
    if (inside.what.time > Duration()) next().OnActivity(inside);
  }

  void OnOrdinaryCalls(const OrdinaryCalls& calls) override {
    if (calls.until >= from_ && calls.since <= until_) next().OnOrdinaryCalls(calls);
  }

  void OnEstimate(const Estimate& estimate) override {
    const CallSamples outside = std::exchange(outside_[estimate.function], {});
    Estimate inside = estimate;
    inside.since = std::max(estimate.since, from_);
    inside.time = std::min(estimate.time, until_);
    if (inside.time < inside.since) return;
    if (estimate.since < estimate.time) {
      if (inside.since == inside.time) return;
      const double part = static_cast<double>((inside.time - inside.since).count()) /
                          static_cast<double>((estimate.time - estimate.since).count());
      for (double* figure : {&inside.calls, &inside.low, &inside.high}) *figure *= part;
    }
    // Left in, these would count as dropped by a filter, and the calls would be cut down twice.
    inside.call_samples -= std::min(outside.count, inside.call_samples);
    inside.call_sample_weight -= std::min(outside.weight, inside.call_sample_weight);
    next().OnEstimate(inside);
  }

 private:
  struct CallSamples {
    uint64_t count = 0;
    uint64_t weight = 0;
  };

  struct TrackState {
    std::vector<HeldEnter> earlier;  // Open, and begun before the range.
    size_t open = 0;                 // Of the calls that were passed on.
    Duration probe_cost{};
  };

  // Takes a track across the ends of the range that lie before `time`.
  bool Admits(TrackId id, Timestamp time) {
    if (time < from_ || until_ < from_) return false;
    TrackState& track = tracks_[id];
    for (const HeldEnter& call : track.earlier) {
      Enter enter = call.Get();
      enter.time = from_;
      enter.probe_cost = track.probe_cost;
      enter.beginning = Beginning::kUnderWay;
      ++track.open;
      next().OnEnter(enter);
    }
    track.earlier.clear();
    if (time <= until_) return true;
    for (; track.open > 0; --track.open) {
      next().OnExit({id, until_, track.probe_cost, Ending::kUnfinished});
    }
    return false;
  }

  const std::optional<Moment> first_;
  const std::optional<Moment> last_;
  Timestamp from_ = Timestamp::min();
  Timestamp until_ = Timestamp::max();
  bool samples_are_time_ = false;
  std::vector<TrackState> tracks_;
  // For each function, those outside the range since its last estimate.
  std::unordered_map<FunctionId, CallSamples> outside_;
};

}  // namespace

Stage MakeRangeFilter(const Filters& filters, EventSink& next) {
  return std::make_unique<RangeFilter>(filters, next);
}

}  // namespace bg
