// Which processes a run observes. The children that they fork are observed too.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "userspace/base/result.h"
#include "userspace/base/units.h"

namespace bg {

// Exactly one of `pids`, `command`, `all` and `find` is set.
struct Target {
  std::vector<Pid> pids;
  std::vector<std::string> command;
  bool as_root = false;  // For `command` under sudo.
  bool all = false;      // Every process of our PID namespace.
  // Asked several times a second which processes are targets now. A run of these has no end.
  std::function<std::vector<Pid>()> find;
  std::string description;  // For people; worked out if empty.
};

// The cgroup of a service exists only while that runs.
enum class MissingCgroup : uint8_t { kRefuse, kAwait };

// The processes in a cgroup and below it. `path` is absolute, or relative to the cgroup mount.
Result<Target> CgroupTarget(const std::string& path,
                            MissingCgroup missing = MissingCgroup::kRefuse);

// Their children, and those children's, as they are now.
std::vector<Pid> DescendantsOf(const std::vector<Pid>& pids);

// "pid 12 (redis-server)".
std::string DescribeTarget(const Target& target);

// Whether it runs a program: it is not gone, a zombie or a kernel thread.
bool IsUserProcess(Pid pid);

}  // namespace bg
