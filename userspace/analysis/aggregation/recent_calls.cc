#include "userspace/analysis/aggregation/recent_calls.h"

#include <algorithm>

namespace bg {
namespace {

constexpr size_t kRecentPathLimit = 20'000;

}  // namespace

Profile RecentCalls::Snapshot() const {
  Profile profile = parts_.front().aggregator->Snapshot();
  if (!profile.own_catalog) profile.own_catalog = std::make_shared<Catalog>(catalog_);
  profile.catalog = profile.own_catalog.get();
  return profile;
}

void RecentCalls::StartPart(const Progress& progress) {
  if (parts_.size() == 2) parts_.erase(parts_.begin());
  parts_.push_back(
      {std::make_unique<Aggregator>(catalog_, kRecentPathLimit), progress.lost_events});
  Aggregator& fresh = *parts_.back().aggregator;
  run_.wall_clock_ns += (progress.time - run_.start).count();
  run_.start = progress.time;
  fresh.OnBegin(run_);
  for (const FunctionId function : muted_) fresh.OnMuting({.function = function});
  for (TrackId id = 0; id < tracks_.size(); ++id) {
    const OpenTrack& open = tracks_[id];
    if (open.track) fresh.OnTrack(id, *open.track);
    for (const FunctionId function : open.calls) {
      fresh.OnEnter({id, function, progress.time, open.probe_cost, Beginning::kUnderWay});
    }
  }
}

void RecentCalls::OnBegin(const Run& run) {
  run_ = run;
  StartPart({.time = run.start});
}

void RecentCalls::OnTrack(TrackId id, const Track& track) {
  if (id >= tracks_.size()) tracks_.resize(id + 1);
  tracks_[id].track = track;
  for (Part& part : parts_) part.aggregator->OnTrack(id, track);
}

void RecentCalls::OnTrackEnd(TrackId id) {
  tracks_[id] = {};
  for (Part& part : parts_) part.aggregator->OnTrackEnd(id);
}

void RecentCalls::OnEnter(const Enter& enter) {
  tracks_[enter.track].calls.push_back(enter.function);
  tracks_[enter.track].probe_cost = enter.probe_cost;
  for (Part& part : parts_) part.aggregator->OnEnter(enter);
}

void RecentCalls::OnExit(const Exit& exit) {
  tracks_[exit.track].calls.pop_back();
  tracks_[exit.track].probe_cost = exit.probe_cost;
  for (Part& part : parts_) part.aggregator->OnExit(exit);
}

void RecentCalls::OnGap(const Gap& gap) {
  for (Part& part : parts_) part.aggregator->OnGap(gap);
}

void RecentCalls::OnSample(const Sample& sample) {
  if (!run_.samples_muted_functions) return;
  for (Part& part : parts_) part.aggregator->OnSample(sample);
}

void RecentCalls::OnCallSample(const CallSample& sample) {
  for (Part& part : parts_) part.aggregator->OnCallSample(sample);
}

// An estimate that reaches back before a part began is cut down there by the call samples that the
// part has missed, as if a filter had dropped them.
void RecentCalls::OnEstimate(const Estimate& estimate) {
  for (Part& part : parts_) part.aggregator->OnEstimate(estimate);
}

void RecentCalls::OnMuting(const Muting& muting) {
  muted_.erase(muting.function);
  if (muting.muted) muted_.insert(muting.function);
  for (Part& part : parts_) part.aggregator->OnMuting(muting);
}

void RecentCalls::OnProgress(const Progress& progress) {
  if (progress.time - run_.start >= period_) StartPart(progress);
  for (Part& part : parts_) {
    Progress own = progress;
    own.lost_events -= part.lost_before;
    part.aggregator->OnProgress(own);
  }
}

}  // namespace bg
