// Keeps each thread's activities until the end of a call shows whether they lie inside it.
#pragma once

#include <random>
#include <unordered_map>
#include <vector>

#include "userspace/model/activity.h"

namespace bg {

class ActivityLog {
 public:
  // Past `limit`, the short ones among the older half give way to a few drawn from them. So a call
  // may last for hours.
  explicit ActivityLog(size_t limit = 100'000) : limit_(limit) {}

  void Add(Activity activity);
  // Removes the thread's activities that have any time between the two, and gives them, cut to fit.
  std::vector<Activity> Take(Pid tid, Timestamp from, Timestamp until);
  // The same for a call that is not inside another: what came before it is dropped.
  std::vector<Activity> TakeLast(Pid tid, Timestamp from, Timestamp until);
  // Those that `calls` stand for, if they name a thread. Its waits for work lie between them.
  std::vector<Activity> TakeLast(const OrdinaryCalls& calls);
  void DropUntil(Pid tid, Timestamp time);
  size_t size() const { return size_; }

 private:
  void Thin();

  const size_t limit_;
  std::unordered_map<Pid, std::vector<Activity>> threads_;
  size_t size_ = 0;
  std::minstd_rand random_;
};

Duration TimeBehindTracer(std::span<const Activity> activities);

}  // namespace bg
