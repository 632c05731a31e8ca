#include "userspace/process/cpu_meter.h"

#include <unistd.h>

#include <optional>

#include "userspace/base/cpu_time.h"
#include "userspace/base/file.h"

namespace bg {
namespace {

std::optional<Duration> CpuTimeOf(Pid pid) {
  clockid_t clock = 0;
  return clock_getcpuclockid(pid, &clock) == 0 ? std::optional(CpuTime(clock)) : std::nullopt;
}

}  // namespace

CpuMeter::CpuMeter(const Target& target) {
  std::vector<Pid> pids = target.find  ? target.find()
                          : target.all ? NumberedEntries("/proc")
                                       : DescendantsOf(target.pids);
  pids.insert(pids.end(), target.pids.begin(), target.pids.end());
  std::erase(pids, getpid());
  start_ = Now();
  for (const Pid pid : pids) cpu_times_[pid] = CpuTimeOf(pid).value_or(Duration());
}

double CpuMeter::BusyCpus() const {
  const Duration elapsed = Now() - start_;
  Duration busy{};
  for (const auto& [pid, before] : cpu_times_) {
    // One that has ended may have been at work all along, and have a successor that is.
    busy += std::max(CpuTimeOf(pid).value_or(before + elapsed) - before, Duration());
  }
  return busy / std::chrono::duration<double>(elapsed);
}

}  // namespace bg
