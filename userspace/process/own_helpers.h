// The processes that the tracer starts to clean up after it. None is ever a target.
#pragma once

#include <mutex>
#include <set>

#include "userspace/base/units.h"

namespace bg {

// Safe to use from several threads.
class OwnHelpers {
 public:
  static void Add(Pid pid) {
    const std::lock_guard lock(mutex_);
    pids_.insert(pid);
  }
  static bool Contains(Pid pid) {
    const std::lock_guard lock(mutex_);
    return pids_.contains(pid);
  }

 private:
  static inline std::mutex mutex_;
  static inline std::set<Pid> pids_;
};

}  // namespace bg
