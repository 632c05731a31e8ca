// Gives each sampled thread a track, and joins the samples of one long block into few.
#pragma once

#include <unordered_map>
#include <vector>

#include "userspace/model/event.h"

namespace bg {

class SampleTracks {
 public:
  void AddOnCpu(const Track& track, const Sample& sample, EventSink& sink);
  // Held back, as more of the same may follow.
  void AddBlocked(const Track& track, const Sample& sample, EventSink& sink);
  // Tells the frames as calls that were under way from the start until `time`.
  void AddStanding(const Track& track, std::span<const SampledFrame> frames, Timestamp time,
                   EventSink& sink);
  void AddStillBlocked(Pid tid, Timestamp time, Duration span);

  // Sends what was held back.
  void Flush(EventSink& sink);
  void Flush(Pid tid, EventSink& sink);
  void ForgetEnded(EventSink& sink);
  void EndAll(EventSink& sink);

 private:
  struct Thread {
    TrackId id = 0;
    Track track;
    Timestamp time;  // Of its last sample, or of when the held one begins.
    bool was_gone = false;
    std::vector<SampledFrame> blocked_frames;
    Duration blocked_span{};
  };

  Thread& Arrive(const Track& track, Timestamp time, EventSink& sink);
  static void SendBlocked(Thread& thread, EventSink& sink);
  void End(Thread& thread, EventSink& sink);

  std::unordered_map<Pid, Thread> threads_;
  std::vector<TrackId> free_ids_;
};

}  // namespace bg
