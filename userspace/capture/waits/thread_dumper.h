// The instrument that takes every thread's stack once, as its run ends. No thread is stopped: one
// that is off its CPU is read where it lies, and one that runs gives its stack at a tick.
#pragma once

#include <memory>

#include "userspace/capture/session/instrument.h"
#include "userspace/model/thread_dump.h"

namespace bg {

// It fills in `dump`, which must outlive it.
std::unique_ptr<Instrument> MakeThreadDumper(uint64_t dwarf_limit, Result<ThreadDump>& dump);

}  // namespace bg
