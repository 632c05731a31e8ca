// Which functions may have a uretprobe. It replaces a return address with the kernel's trampoline,
// so nothing may read that address, unwind through it or switch away from it while the call lasts.
//
// The planner answers for the function's own code, and bpf/return_probes.h for its thread, at each
// call. Since that may decline, such a function has its other exit probes too.
#pragma once

#include "symbolizer/binary.h"
#include "userspace/model/probe.h"
#include "userspace/plan/code/body.h"

namespace bg {

enum class ReturnProbes : uint8_t {
  kNever,
  // Only on calls that cannot last. The budget remakes links, and a return that is pending then
  // goes unseen.
  kWithoutLoops,
  kWherePossible,
};

// Whether the function runs no code but its own, makes no system call, and leaves its return
// address alone.
bool MayHaveReturnProbe(const Binary& binary, const Body& body, ReturnProbes policy);

// Whether the site sees nothing but exits that a uretprobe sees too.
bool IsStandby(const ProbePlan& plan, const Site& site);

}  // namespace bg
