#include "tests/support/stream_rules.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace bg {

void StreamRules::OnBegin(const Run& /*run*/) { BG_CHECK(!std::exchange(has_begun_, true)); }

void StreamRules::OnTrack(TrackId id, const Track& /*track*/) {
  BG_CHECK(has_begun_ && !has_ended_);
  if (id >= tracks_.size()) tracks_.resize(id + 1);
  tracks_[id].is_live = true;
}

void StreamRules::OnTrackEnd(TrackId id) {
  BG_CHECK(Advance(id, Timestamp::max()).depth == 0);
  tracks_[id] = {};
}

void StreamRules::OnEnter(const Enter& enter) {
  TrackState& track = Advance(enter.track, enter.time);
  BG_CHECK(enter.function < catalog_.function_count() && enter.weight > 0);
  BG_CHECK(std::exchange(track.probe_cost, enter.probe_cost) <= enter.probe_cost);
  ++track.depth;
}

void StreamRules::OnExit(const Exit& exit) {
  TrackState& track = Advance(exit.track, exit.time);
  BG_CHECK(std::exchange(track.probe_cost, exit.probe_cost) <= exit.probe_cost);
  BG_CHECK(track.depth-- > 0);
}

void StreamRules::OnSample(const Sample& sample) {
  Advance(sample.track, sample.time);
  for (const SampledFrame& frame : sample.frames) {
    BG_CHECK(frame.function < catalog_.function_count());
  }
}

// Its time need not be in order with the other events of its track.
void StreamRules::OnCallSample(const CallSample& sample) {
  BG_CHECK(sample.track < tracks_.size() && tracks_[sample.track].is_live);
  BG_CHECK(!sample.frames.empty() && sample.weight > 0);
  for (const SampledFrame& frame : sample.frames) {
    BG_CHECK(frame.function < catalog_.function_count());
  }
}

void StreamRules::OnEstimate(const Estimate& estimate) {
  BG_CHECK(has_begun_ && !has_ended_);
  BG_CHECK(estimate.function < catalog_.function_count() && estimate.since <= estimate.time);
  BG_CHECK(std::isfinite(estimate.calls + estimate.low + estimate.high));
}

void StreamRules::OnEnd(const Outcome& /*outcome*/) {
  BG_CHECK(has_begun_ && !std::exchange(has_ended_, true));
  BG_CHECK(std::none_of(tracks_.begin(), tracks_.end(),
                        [](const TrackState& track) { return track.is_live; }));
}

StreamRules::TrackState& StreamRules::Advance(TrackId id, Timestamp time) {
  BG_CHECK(id < tracks_.size() && tracks_[id].is_live);
  BG_CHECK(std::exchange(tracks_[id].time, time) <= time);
  return tracks_[id];
}

}  // namespace bg
