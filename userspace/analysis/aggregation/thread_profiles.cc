#include "userspace/analysis/aggregation/thread_profiles.h"

#include <algorithm>

namespace bg {

void ThreadProfiles::OnTrack(TrackId id, const Track& track) {
  if (id >= places_.size()) places_.resize(id + 1);
  Place& place = places_[id];
  if (place.thread == nullptr) {
    const std::pair key(track.pid, track.tid);
    place.is_shared = threads_.size() >= kThreadLimit && !threads_.contains(key);
    const auto [entry, is_new] =
        threads_.try_emplace(place.is_shared ? std::pair(0, 0) : key, catalog_);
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
  places_[id].thread->free_ids.push_back(places_[id].id);
  places_[id] = {};
}

void ThreadProfiles::OnEnd(const Outcome& /*outcome*/) {
  for (auto& [ids, thread] : threads_) {
    for (const FunctionId function : muted_) thread.aggregator.OnMuting({.function = function});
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
