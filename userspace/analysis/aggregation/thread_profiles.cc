#include "userspace/analysis/aggregation/thread_profiles.h"

#include <algorithm>

namespace bg {

void ThreadProfiles::OnBegin(const Run& run) {
  run_ = run;
  muted_.OnBegin(run);
}

void ThreadProfiles::OnTrack(TrackId id, const Track& track) {
  if (id >= places_.size()) places_.resize(id + 1);
  Place& place = places_[id];
  if (place.thread == nullptr) {
    const std::pair key(track.pid, track.tid);
    place.is_shared = threads_.size() >= kThreadLimit && !threads_.contains(key);
    const auto [entry, is_new] =
        threads_.try_emplace(place.is_shared ? std::pair(0, 0) : key, catalog_, muted_);
    Thread& thread = entry->second;
    if (is_new) thread.aggregator.OnBegin(run_);
    if (thread.free_ids.empty()) thread.free_ids.push_back(thread.tracks++);
    place.thread = &thread;
    place.id = thread.free_ids.back();
    thread.free_ids.pop_back();
  }
  place.thread->aggregator.OnTrack(
      place.id, place.is_shared ? Track{.thread_name = "all other threads"} : track);
}

void ThreadProfiles::OnTrackEnd(TrackId id) {
  places_[id].thread->aggregator.OnTrackEnd(places_[id].id);
  places_[id].thread->free_ids.push_back(places_[id].id);
  places_[id] = {};
}

void ThreadProfiles::OnEstimate(const Estimate& estimate) {
  Estimate& sum = estimates_[estimate.function];
  sum.function = estimate.function;
  sum.calls += estimate.calls;
  sum.low += estimate.low;
  sum.high += estimate.high;
  sum.call_samples += estimate.call_samples;
  sum.call_sample_weight += estimate.call_sample_weight;
}

void ThreadProfiles::OnMuting(const Muting& muting) {
  muted_.OnMuting(muting);
  if (muting.muted) ever_muted_.insert(muting.function);
}

void ThreadProfiles::OnEnd(const Outcome& /*outcome*/) {
  for (auto& [ids, thread] : threads_) {
    for (const FunctionId function : ever_muted_)
      thread.aggregator.OnMuting({.function = function});
  }
  // Each thread takes the share of an estimate that its call samples give it. Without any, the
  // calls can be placed only if a single thread ran the function.
  for (const auto& [function, estimate] : estimates_) {
    std::vector<Aggregator*> takers;
    for (auto& [ids, thread] : threads_) {
      if (thread.aggregator.HasMet(function)) takers.push_back(&thread.aggregator);
    }
    if (takers.size() > 1 && estimate.call_samples == 0 && estimate.calls >= 0.5) continue;
    for (Aggregator* taker : takers) taker->OnEstimate(estimate);
  }
}

std::vector<Profile> ThreadProfiles::Snapshot() const {
  std::vector<Profile> profiles;
  for (const auto& [ids, thread] : threads_) {
    Profile profile = thread.aggregator.Snapshot();
    if (!profile.functions.empty()) profiles.push_back(std::move(profile));
  }
  std::stable_sort(profiles.begin(), profiles.end(), [](const Profile& a, const Profile& b) {
    const Measures& first = a.nodes[Profile::kRoot].measures;
    const Measures& second = b.nodes[Profile::kRoot].measures;
    return std::tie(first.total, first.samples) > std::tie(second.total, second.samples);
  });
  return profiles;
}

}  // namespace bg
