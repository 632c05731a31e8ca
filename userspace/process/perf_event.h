#pragma once

#include <linux/perf_event.h>
#include <sys/syscall.h>

#include <cerrno>

#include "userspace/base/result.h"
#include "userspace/base/unique_fd.h"
#include "userspace/base/units.h"

namespace bg {

inline constexpr Pid kEveryTask = -1;

// A software event of `tid` while it runs on `cpu`. Fails with ENODEV if that CPU is offline.
inline Result<UniqueFd> OpenSoftwareEvent(perf_event_attr attributes, Pid tid, int cpu) {
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.size = sizeof attributes;
  UniqueFd fd(::syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC));
  if (fd) return fd;
  return FailSystem(errno, "cannot open a perf event",
                    "run as root, or with CAP_PERFMON and kernel.perf_event_paranoid at most 2");
}

}  // namespace bg
