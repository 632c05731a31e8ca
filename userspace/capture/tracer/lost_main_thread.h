// A process whose main thread has exited while others go on.
//
// The kernel's pid filter asks whether a memory is the main thread's, which then has none. So no
// new probe reaches the process, and an old one goes when any link on its instruction is closed.
// Only probes with no filter work, and those are for files that nobody else has.
#pragma once

#include "userspace/capture/tracer/file_registry.h"

namespace bg {

// Takes the files that cannot be probed out of `code`, and says so. Fails if none is left to probe.
Status KeepReachableFiles(Pid pid, const Selection& selection, const FileRegistry& files,
                          Mailbox& mailbox, ProcessCode& code);

}  // namespace bg
