// The tracks of a recording that is being read. Every Enter and Exit passes through here, so the
// sink gets a stream that keeps its rules whichever blocks were lost and whatever the rest claim.
#pragma once

#include <deque>
#include <map>
#include <unordered_set>
#include <vector>

#include "userspace/model/event.h"
#include "userspace/recording/format.h"
#include "userspace/recording/passed_limit.h"

namespace bg::recording {

struct KeptTrack {
  struct Call {
    OpenCall call;
    size_t value_bytes = 0;
  };

  TrackId id = 0;
  uint64_t serial = 0;  // 0 once it has ended.
  Track track;
  Timestamp time;
  Duration probe_cost{};
  uint64_t events = 0;
  uint64_t damage_seen = 0;
  std::vector<Call> stack;
  size_t greatest_depth = 0;  // Of all tracks that have had this id.
};

class TrackKeeper {
 public:
  TrackKeeper(EventSink& sink, PassedLimit& limit) : sink_(sink), limit_(limit) {}

  // Brings a track to where a block says that it stood. Calls that ended in lost blocks end as
  // unseen, a gap counts the events in those, and calls that began there are under way.
  // Null if that would take its time back, or pass a limit.
  KeptTrack* Open(const TrackEntry& entry, std::span<const OpenCall> stack);
  // False if a limit is passed.
  bool Rename(KeptTrack& track, const Track& names);
  void End(KeptTrack& track, Ending ending);
  // Ends every track. Open calls last until `time`, unless they may have ended in a lost block.
  void EndAll(Timestamp time);

  // Both happen at the track's time and probe cost. False if a limit is passed, or no call is open.
  bool Push(KeptTrack& track, FunctionId function, Beginning beginning, float weight,
            std::span<const Value> values) {
    size_t value_bytes = 0;
    for (const Value& value : values) {
      value_bytes += sizeof(value) + value.name.size() + value.text.size();
    }
    const bool is_usual = open_calls_ < kMaxOpenCalls && value_bytes == 0 &&
                          track.stack.size() < track.greatest_depth;
    if (!is_usual && !MakeRoomForCall(track, value_bytes)) return false;
    ++open_calls_;
    value_bytes_ += value_bytes;
    track.stack.push_back({{function, weight, track.events++}, value_bytes});
    sink_.OnEnter({track.id, function, track.time, track.probe_cost, beginning, weight, values});
    return true;
  }
  bool Pop(KeptTrack& track, Ending ending, std::span<const Value> values) {
    if (track.stack.empty()) return false;
    --open_calls_;
    value_bytes_ -= track.stack.back().value_bytes;
    track.stack.pop_back();
    ++track.events;
    sink_.OnExit({track.id, track.time, track.probe_cost, ending, values});
    return true;
  }

  void NoteDamage() { ++damage_; }

 private:
  KeptTrack* Add(const TrackEntry& entry);
  bool CountNames(const Track& names);
  bool MakeRoomForCall(KeptTrack& track, size_t value_bytes);

  EventSink& sink_;
  PassedLimit& limit_;
  std::deque<KeptTrack> tracks_;
  std::vector<TrackId> free_ids_;
  // Not hashed, since a file could choose numbers that collide.
  std::map<uint64_t, TrackId> by_serial_;
  std::unordered_set<std::string> programs_;
  size_t long_name_bytes_ = 0;
  size_t summed_depth_ = 0;
  size_t open_calls_ = 0;
  size_t value_bytes_ = 0;
  uint64_t damage_ = 0;
};

}  // namespace bg::recording
