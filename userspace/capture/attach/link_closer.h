// Closes links in the background, many at once. The kernel removes a link's breakpoints first and
// then waits for grace periods, which nobody else needs to.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "userspace/capture/attach/link_keepers.h"

namespace bg {

class LinkCloser {
 public:
  ~LinkCloser();

  // For links that may stay open for long.
  LinkKeepers& keepers() { return keepers_; }
  void Close(std::unique_ptr<ProbeLink> link);
  void WaitUntilClosed();
  // How many still hold their descriptors.
  size_t unfinished();
  // How many links have had to wait for a thread to get a CPU.
  uint32_t late_starts() const { return late_starts_; }
  void MakeRealTime(RealTime level);

 private:
  void Work();

  RemovalTurns turns_;
  LinkKeepers keepers_{turns_};

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_idle_;
  std::deque<std::unique_ptr<ProbeLink>> waiting_;
  std::vector<std::thread> workers_;
  Timestamp waiting_since_;
  std::atomic<uint32_t> late_starts_ = 0;
  size_t unfinished_ = 0;
  bool is_ending_ = false;
  RealTime real_time_ = RealTime::kNo;
};

}  // namespace bg
