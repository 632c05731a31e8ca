// How hard running targets work, from the kernel's own account.
#pragma once

#include <map>

#include "userspace/process/target.h"

namespace bg {

class CpuMeter {
 public:
  // It measures the processes that the target has now.
  explicit CpuMeter(const Target& target);

  // How many CPUs they have kept busy since then.
  double BusyCpus() const;
  // Whether one of them has several threads at work just now, on a machine with too few CPUs.
  bool AreThreadsCrowded() const;

 private:
  Timestamp start_;
  std::map<Pid, Duration> cpu_times_;
};

}  // namespace bg
