// Starts a command with our environment, streams and limits, and nothing else of ours.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "userspace/base/unique_fd.h"
#include "userspace/process/task_hold.h"

namespace bg {

// The exit status that `env` gives for an error from Launcher::Exec, if the command is at fault.
std::optional<int> StatusOfLaunchFailure(const Error& error);

// The file that execvp would run for `name`, if there is one.
std::optional<std::string> FindProgram(const std::string& name);

class Launcher {
 public:
  // Forks a child that waits for Exec. Call it before anything about this process is changed.
  static Result<std::unique_ptr<Launcher>> Fork(const std::vector<std::string>& command,
                                                bool as_root);
  // Kills the command unless it was let go.
  ~Launcher();

  Pid pid() const { return pid_; }

  // Returns with the program and its libraries mapped, and none of their code run. Where ptrace is
  // not allowed, the command is running by then.
  // `before_loader` is called while it is held, right after the exec.
  Status Exec(const std::function<void()>& before_loader);
  bool is_held() const { return hold_.has_value(); }
  void LetGo();

  // The exit status as a shell gives it, or nothing if the command has not ended within `patience`.
  std::optional<int> Wait(Duration patience);

 private:
  Launcher() = default;

  std::string name_;
  Pid pid_ = 0;
  UniqueFd pidfd_;
  UniqueFd channel_;
  std::optional<TaskHold> hold_;
  std::optional<int> status_;
  bool was_let_go_ = false;
};

// A descriptor that stays with the process when its id is used again. Unset on failure.
UniqueFd OpenPidfd(Pid pid);
bool HasEnded(const UniqueFd& pidfd, Duration patience = {});

}  // namespace bg
