// What this kernel and our privileges allow. Each is found by trying it.
#pragma once

#include "userspace/base/result.h"
#include "userspace/base/unique_fd.h"

namespace bg {

// A uprobe program that does nothing. Unset on failure.
UniqueFd LoadEmptyProgram(int attach_type);

// Each fails with what is missing, and how to get it.
Status CheckPrivileges();
// Whether we may read the memory maps of other users' processes.
Status CheckOthersProcesses();
Status CheckBtf();
Status CheckProc();
// Links that hold many uprobes, and whose pid filter covers every thread of the process.
Status CheckUprobeMulti();
// Links whose program can decline a uretprobe.
Status CheckUprobeSessions();

// The first failure among those that every live run needs.
Status CheckEssentials();

}  // namespace bg
