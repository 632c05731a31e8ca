// Keeps one thread still while probes go into its code, or come out.
//
// A ptrace stop, unlike SIGSTOP, does not show to the process or its parent, and ends by itself
// if we die. Nothing is written to the thread's memory or registers. The kernel ties a hold to
// the thread of ours that took it.
#pragma once

#include <optional>
#include <utility>

#include "userspace/base/units.h"

namespace bg {

class TaskHold {
 public:
  // The thread stops before it next runs its own code. Nothing if that is not allowed, as when a
  // debugger has it.
  static std::optional<TaskHold> Take(Pid tid);
  // It runs on, and stops after its next exec.
  static std::optional<TaskHold> TakeAtExec(Pid tid);

  TaskHold(TaskHold&& other) noexcept : tid_(std::exchange(other.tid_, 0)), stop_(other.stop_) {}
  TaskHold& operator=(TaskHold&&) = delete;
  ~TaskHold();

  // These three say whether the thread is still there.
  bool WaitForStop();
  bool WaitForExec();
  // After an exec: lets the dynamic loader run until it has mapped the program's libraries.
  bool RunLoader();

 private:
  explicit TaskHold(Pid tid) : tid_(tid) {}

  void Resume(int request);

  Pid tid_;
  std::optional<int> stop_;  // The signal, with the ptrace event in the second byte.
};

}  // namespace bg
