// What a process's status tells of breakpoints that are not ours.
#pragma once

#include "userspace/base/units.h"

namespace bg {

// Whether a process other than bpftrace-graph, whose holds plant nothing, traces this thread.
bool HasDebugger(Pid tid);
bool AnyThreadHasDebugger(Pid pid);

// If not, a breakpoint of the process's own would end it.
bool HandlesBreakpoints(Pid pid);

}  // namespace bg
