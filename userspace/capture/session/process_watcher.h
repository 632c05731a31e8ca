// Reads what the BPF programs say about forks, execs and libraries, and holds the processes that
// wait for their probes.
#pragma once

#include <functional>
#include <optional>
#include <thread>

#include "userspace/capture/session/hold_takers.h"

namespace bg {

class ProcessWatcher {
 public:
  struct Handlers {
    HoldTakers::Handler on_change;
    HoldTakers::TouchHandler on_touch;
    std::function<void(bool is_real_time)> on_alarm;
  };

  enum class Holds : uint8_t { kNone, kAtTouches, kAtTouchesAndNewCode };

  // The handlers are called from threads of its own.
  ProcessWatcher(SharedMaps& maps, Handlers handlers, Holds holds);
  ~ProcessWatcher();

  bool HoldsAtExec(Pid pid) { return takers_ && takers_->HoldsAtExec(pid); }

 private:
  void Watch();

  SharedMaps& maps_;
  const Handlers handlers_;
  UniqueFd stop_;
  std::optional<HoldTakers> takers_;
  std::thread watcher_;
};

}  // namespace bg
