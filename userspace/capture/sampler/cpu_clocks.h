// Runs a BPF program at each tick of every CPU's clock, but not while the CPU is idle.
#pragma once

#include <vector>

#include "userspace/base/units.h"
#include "userspace/capture/maps/bpf_object.h"

namespace bg {

// A clock for each CPU, not each thread: a thread's own would never tick for a process that runs
// for less than a period.
class CpuClocks {
 public:
  // They stand still until they are given a period.
  static Result<CpuClocks> Open(bpf_program* program);
  // Zero stops them.
  void SetPeriod(Duration period) const;

 private:
  struct Clock {
    BpfLink link;
    int fd = -1;  // The link owns it.
  };

  std::vector<Clock> clocks_;
};

}  // namespace bg
