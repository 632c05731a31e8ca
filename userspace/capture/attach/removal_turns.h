// Lets one thread at a time remove the probes of a large link.
//
// Each probe's removal takes a lock that is global to the kernel. Threads that take turns at it for
// every probe are several times slower than one alone. So the next link waits until the thread
// before has stopped using the CPU, which it does once its probes are gone.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "userspace/base/units.h"

namespace bg {

class RemovalTurns {
 public:
  void CloseInTurn(size_t probe_count, const std::function<void()>& close);

 private:
  // The latest large link to be closed.
  struct Turn {
    uint64_t number = 0;
    clockid_t clock = 0;  // Of the CPU time of its thread.
    Duration cpu_at_start{};
    Duration least_work{};
    Timestamp start;
  };

  uint64_t TakeTurn(size_t probe_count);

  std::mutex mutex_;
  Turn turn_;
  std::atomic<uint64_t> finished_turn_ = 0;
};

}  // namespace bg
