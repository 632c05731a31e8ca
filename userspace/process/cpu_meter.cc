#include "userspace/process/cpu_meter.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <thread>

#include "userspace/base/cpu_time.h"
#include "userspace/base/file.h"

namespace bg {
namespace {

std::optional<Duration> CpuTimeOf(Pid pid) {
  clockid_t clock = 0;
  return clock_getcpuclockid(pid, &clock) == 0 ? std::optional(CpuTime(clock)) : std::nullopt;
}

size_t RunnableThreadsOf(Pid pid) {
  const std::string folder = fmt::format("/proc/{}/task", pid);
  return std::ranges::count_if(NumberedEntries(folder), [&](Pid tid) {
    const std::string stat = ReadFile(fmt::format("{}/{}/stat", folder, tid)).value_or("");
    return stat.compare(stat.rfind(')') + 1, 2, " R") == 0;
  });
}

// The caller is one of them.
unsigned RunnableTasks() {
  std::istringstream fields(ReadFile("/proc/loadavg").value_or(""));
  double average = 0;
  unsigned runnable = 0;
  fields >> average >> average >> average >> runnable;
  return runnable;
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

bool CpuMeter::AreThreadsCrowded() const {
  if (RunnableTasks() <= 2 * std::thread::hardware_concurrency()) return false;
  const Duration elapsed = Now() - start_;
  return std::ranges::any_of(cpu_times_, [&](const auto& entry) {
    const auto& [pid, before] = entry;
    return CpuTimeOf(pid).value_or(before) - before > elapsed / 4 && RunnableThreadsOf(pid) > 2;
  });
}

}  // namespace bg
