// A dump of threads for people, with like stacks told once, and as JSON.
#pragma once

#include "userspace/base/output.h"
#include "userspace/model/thread_dump.h"

namespace bg {

void WriteStacks(const ThreadDump& dump, Output& output);
void WriteStacksJson(const ThreadDump& dump, Output& output);

}  // namespace bg
