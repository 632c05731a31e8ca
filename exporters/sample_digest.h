// Sums up the samples of muted functions for the replay, where a line for each would bury the
// calls.
//
// A sample that falls in a probed call is kept for the end of that call, which then lists its
// paths. Any other goes into a summary of its thread, of which there is about one a second.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "userspace/model/muted_functions.h"
#include "userspace/model/span.h"

namespace bg {

class SampleDigest {
 public:
  using Thread = std::pair<Pid, Pid>;

  struct Row {
    Duration time{};
    std::string text;  // Printable.
  };
  struct Summary {
    Pid tid = 0;
    Timestamp until;
    Row row;
  };

  SampleDigest(const Catalog& catalog, const MutedFunctions& muted)
      : catalog_(catalog), muted_(muted) {}

  void OnBegin(const Run& run) { period_ = run.sample_period; }
  // `open` are the calls that are open on one of the thread's tracks. Returns false, and keeps
  // nothing, if the sample fell in none of them.
  bool AddToCall(const Sample& sample, const Thread& thread, std::span<const Span> open);
  void AddToThread(const Sample& sample, const Thread& thread);

  // The sampled paths below the last of `open`, which is ending, the longest first. The samples of
  // a call too short to be told by them pass to its caller, or else to the thread.
  std::vector<Row> EndCall(const Thread& thread, std::span<const Span> open);
  // The summaries that are a second old at `now`.
  std::vector<Summary> TakeDue(Timestamp now);
  // What has not been summed up yet, of one thread.
  std::optional<Summary> TakeRest(const Thread& thread);

 private:
  using Path = std::vector<FunctionId>;
  using PathTimes = std::map<Path, Duration>;
  struct ThreadTimes {
    Timestamp since;
    Timestamp until;
    PathTimes ends;  // Of each path only the last function, and the off-CPU marker after it.
  };

  bool HasMuted(std::span<const FunctionId> path) const;
  void AddEnd(const Thread& thread, const Path& path, Timestamp at, Duration time);
  std::vector<Row> Rows(FunctionId function, const PathTimes& paths) const;
  Summary Summarize(const Thread& thread, const ThreadTimes& times) const;
  std::string PathText(std::span<const FunctionId> path) const;

  const Catalog& catalog_;
  const MutedFunctions& muted_;
  Duration period_{};
  std::map<std::pair<TrackId, uint32_t>, PathTimes> calls_;  // By track and depth.
  std::map<Thread, ThreadTimes> threads_;
  std::set<std::pair<Timestamp, Thread>> due_;  // Threads by `since`, but for those that only wait.
};

}  // namespace bg
