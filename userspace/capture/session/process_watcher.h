// Reads what the BPF programs say about forks, execs and libraries, and holds the processes that
// wait for their probes.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "userspace/capture/session/instrument.h"

namespace bg {

class ProcessWatcher {
 public:
  struct Handlers {
    // For a change that is held, the process waits until the future is ready.
    std::function<std::future<void>(const ProcessChange&)> on_change;
    std::function<void(bool is_real_time)> on_alarm;
  };

  // The handlers are called from threads of its own.
  ProcessWatcher(SharedMaps& maps, Handlers handlers, bool holds);
  ~ProcessWatcher();

 private:
  void Watch(std::optional<int> cpu);
  void Handle(const bg_control& message);
  void Hold(const bg_control& message, ProcessChange change);
  // Returns whether the thread was still spinning.
  bool EndSpin(const bg_control& message);

  SharedMaps& maps_;
  const Handlers handlers_;
  UniqueFd stop_;
  std::mutex mutex_;
  std::list<std::future<void>> holders_;
  std::vector<std::thread> watchers_;
};

}  // namespace bg
