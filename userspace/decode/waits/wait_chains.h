// Follows a block's waker back to the thread that was at work, or asleep on something else.
//
// The waker of a thread that waits for a lock is often only the waiter before it. So each thread's
// last seconds are kept. If the waker spent most of the wait blocked itself, the chain goes on with
// the one that woke it.
#pragma once

#include <deque>
#include <unordered_map>

#include "userspace/model/activity.h"

namespace bg {

class WaitChains {
 public:
  explicit WaitChains(const Catalog& catalog) : catalog_(catalog) {}

  // `activity` was told at `now`, and its chain has at most its own waker. If it is a block, the
  // chain is completed.
  void Add(Activity& activity, Timestamp now);
  void ForgetOld(Timestamp now);

 private:
  struct Past {
    Timestamp told_at;
    Activity activity;
  };

  // Fills in what the waker did from `from` until it woke a thread that was blocked at `path`.
  // Returns the block to go on with, if there is one.
  const Activity* Describe(Waker& waker, Timestamp from, const CallPath& path) const;
  bool IsSameWait(const CallPath& a, const CallPath& b) const;

  const Catalog& catalog_;
  std::unordered_map<Pid, std::deque<Past>> threads_;
};

}  // namespace bg
