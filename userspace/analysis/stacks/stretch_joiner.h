// Puts what a thread did in a stretch below the stretch's marker: the calls that were probed and,
// for muted functions, its activities as samples. All else is left out.
//
// A stretch is told after its end, so each thread's calls are held until then. Those of fibers and
// goroutines belong to no one thread, and are dropped.
#pragma once

#include <deque>
#include <functional>
#include <unordered_map>
#include <variant>

#include "userspace/model/activity_log.h"
#include "userspace/model/event.h"

namespace bg {

class StretchJoiner final : public EventStage {
 public:
  using TracedFrames = std::function<CallPath(std::span<const FunctionId>)>;

  // It holds at most `limit` bytes of calls.
  StretchJoiner(Catalog& catalog, TracedFrames traced_frames, size_t limit, EventSink& next);

  void OnTrack(TrackId id, const Track& track) override;
  void OnTrackEnd(TrackId id) override;
  void OnEnter(const Enter& enter) override;
  void OnExit(const Exit& exit) override;
  void OnGap(const Gap& gap) override;
  void OnSample(const Sample& /*sample*/) override {}
  void OnCallSample(const CallSample& /*sample*/) override {}
  void OnEstimate(const Estimate& /*estimate*/) override {}
  void OnActivity(const Activity& activity) override;
  void OnOrdinaryCalls(const OrdinaryCalls& calls) override;
  void OnMuting(const Muting& muting) override;
  void OnProgress(const Progress& progress) override;
  void OnEnd(const Outcome& outcome) override;

 private:
  struct Held {
    std::variant<Enter, Exit, Gap> event;
    std::vector<Value> values;

    Timestamp time() const;
    size_t bytes() const;
  };

  struct Thread {
    std::vector<Held> open;  // The calls that were under way before the first that is held.
    std::deque<Held> held;
    size_t bytes = 0;
    Duration probe_cost{};
    uint64_t dropped_calls = 0;  // For want of room.
    Timestamp dropped_until;
    Timestamp changed_at;
  };

  struct Stretch {
    Track track;
    Enter enter;
    Exit exit;
  };

  // What waits for a thread's last calls, which may come a little after the stretch.
  struct Due {
    Timestamp at;
    std::variant<Stretch, OrdinaryCalls> what;
  };

  struct InTrack {
    Track track;
    std::optional<Enter> stretch;
  };

  // Each thread with a stretch has a track of ours, for as long as it keeps having them.
  struct OutTrack {
    TrackId id = 0;
    Track track;
    Timestamp time;
    Duration probe_cost{};
  };

  template <typename Event>
  void Hold(const Event& event, std::span<const Value> values);
  Held TakeFirst(Thread& thread);
  void MakeRoom();
  void Release(Timestamp now);
  OutTrack& TrackFor(const Stretch& stretch);
  void Join(const Stretch& stretch);
  void Pass(OutTrack& out, Held held, Timestamp earliest);
  void PassSample(OutTrack& out, FunctionId marker, const Activity& activity);

  const Catalog& catalog_;
  const FunctionId off_cpu_;
  const TracedFrames traced_frames_;
  const size_t limit_;
  size_t bytes_ = 0;
  bool any_was_muted_ = false;
  Timestamp now_;
  Timestamp next_clearing_;
  std::vector<InTrack> in_tracks_;
  std::unordered_map<Pid, Thread> threads_;
  std::unordered_map<Pid, OutTrack> out_tracks_;
  std::vector<TrackId> free_ids_;
  std::deque<Due> due_;
  ActivityLog activities_;
};

}  // namespace bg
