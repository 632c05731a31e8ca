// Attaches probes on kernels whose uprobe_multi links are missing, or follow only one thread.
//
// Closing a perf event for each probe would take a grace period each. So a set of probes is
// defined as one tracefs event, and a link is one perf event on it, tied to a process. The BPF
// program is attached once for each set, through a further perf event that matches no process.
// That one also keeps the set registered, so that links come and go without a grace period.
// As a set has one cookie, BPF finds each probe's own in a map (bpf/tracefs_cookie.h).
#pragma once

#include "userspace/capture/attach/probe_attacher.h"

namespace bg {

Result<std::unique_ptr<ProbeAttacher>> MakeTracefsAttacher();

}  // namespace bg
