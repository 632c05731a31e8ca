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
    std::function<void(bool is_real_time)> on_alarm;
  };

  // The handlers are called from threads of its own.
  ProcessWatcher(SharedMaps& maps, Handlers handlers, bool holds);
  ~ProcessWatcher();

 private:
  void Watch();

  SharedMaps& maps_;
  const Handlers handlers_;
  UniqueFd stop_;
  std::optional<HoldTakers> takers_;
  std::thread watcher_;
};

}  // namespace bg
