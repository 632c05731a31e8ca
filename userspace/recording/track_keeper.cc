#include "userspace/recording/track_keeper.h"

#include <algorithm>

namespace bg::recording {

KeptTrack* TrackKeeper::Add(const TrackEntry& entry) {
  if (by_serial_.size() >= kMaxLiveTracks) {
    is_over_limit_ = true;
    return nullptr;
  }
  if (free_ids_.empty()) {
    free_ids_.push_back(tracks_.size());
    tracks_.emplace_back();
  }
  const TrackId id = free_ids_.back();
  free_ids_.pop_back();
  by_serial_[entry.serial] = id;
  // With no damage, earlier events were left out on purpose, as the flight recorder does.
  tracks_[id] = {.id = id,
                 .serial = entry.serial,
                 .track = entry.track,
                 .events = damage_ > 0 ? 0 : entry.events};
  sink_.OnTrack(id, entry.track);
  return &tracks_[id];
}

KeptTrack* TrackKeeper::Open(const TrackEntry& entry, std::span<const OpenCall> stack) {
  if (entry.serial == 0) return nullptr;
  const auto known = by_serial_.find(entry.serial);
  KeptTrack* track = known != by_serial_.end() ? &tracks_[known->second] : Add(entry);
  if (track == nullptr || entry.time < track->time || entry.probe_cost < track->probe_cost ||
      entry.events < track->events) {
    return nullptr;
  }
  Rename(*track, entry.track);
  const uint64_t lost_events = entry.events - track->events;
  size_t shared = 0;
  while (shared < std::min(stack.size(), track->stack.size()) &&
         stack[shared].ordinal == track->stack[shared].call.ordinal &&
         stack[shared].function == track->stack[shared].call.function) {
    ++shared;
  }
  while (track->stack.size() > shared) Pop(*track, Ending::kUnseen, {});
  track->time = entry.time;
  track->probe_cost = entry.probe_cost;
  if (lost_events > 0) sink_.OnGap({track->id, track->time, lost_events});
  for (const OpenCall& call : stack.subspan(shared)) {
    if (!Push(*track, call.function, Beginning::kUnderWay, call.weight, {})) return nullptr;
    track->stack.back().call.ordinal = call.ordinal;
  }
  track->events = entry.events;
  track->damage_seen = damage_;
  return track;
}

void TrackKeeper::Rename(KeptTrack& track, const Track& names) {
  if (track.track == names) return;
  track.track = names;
  sink_.OnTrack(track.id, names);
}

void TrackKeeper::End(KeptTrack& track, Ending ending) {
  while (Pop(track, ending, {})) {
  }
  sink_.OnTrackEnd(track.id);
  by_serial_.erase(track.serial);
  free_ids_.push_back(track.id);
  track = {};
}

void TrackKeeper::EndAll(Timestamp time) {
  for (KeptTrack& track : tracks_) {
    if (track.serial == 0) continue;
    const bool is_current = track.damage_seen == damage_;
    if (is_current) track.time = std::max(track.time, time);
    End(track, is_current ? Ending::kUnfinished : Ending::kUnseen);
  }
}

}  // namespace bg::recording
