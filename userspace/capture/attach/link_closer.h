// Closes links in the background, many at once. The kernel removes a link's breakpoints first and
// then waits for grace periods, which nobody else needs to.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "userspace/capture/attach/probe_attacher.h"

namespace bg {

class LinkCloser {
 public:
  ~LinkCloser();

  void Close(std::unique_ptr<ProbeLink> link);
  void WaitUntilClosed();
  // How many still hold their descriptors.
  size_t unfinished();
  // From now on, ahead of real-time targets too.
  void MakeRealTime();

 private:
  // The latest large link to be closed.
  struct Turn {
    uint64_t number = 0;
    clockid_t clock = 0;  // Of the CPU time of its thread.
    Duration cpu_at_start{};
    Duration least_work{};
    Timestamp start;
  };

  void Work();
  uint64_t TakeTurn(size_t probe_count);

  std::mutex turn_mutex_;
  Turn turn_;
  std::atomic<uint64_t> finished_turn_ = 0;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_idle_;
  std::deque<std::unique_ptr<ProbeLink>> waiting_;
  std::vector<std::thread> workers_;
  size_t unfinished_ = 0;
  bool is_ending_ = false;
  bool is_real_time_ = false;
};

}  // namespace bg
