#include "userspace/process/debuggers.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>

#include "userspace/base/file.h"
#include "userspace/base/process_status.h"

namespace bg {
namespace {

ProcessStatus StatusOfTask(uint32_t tid) {
  return ProcessStatus::Read(fmt::format("/proc/{}", tid)).value_or(ProcessStatus(""));
}

}  // namespace

bool HasDebugger(Pid tid) {
  const uint32_t tracer = StatusOfTask(tid).Number("TracerPid").value_or(0);
  if (tracer == 0) return false;
  const ProcessStatus status = StatusOfTask(tracer);
  // The thread of a hold may have ended by now. bpf/code_guard.h knows our kind in the same way.
  return status.Number("Tgid").value_or(getpid()) != static_cast<uint32_t>(getpid()) &&
         status.Field("Name").find("bpftrace-graph") == std::string_view::npos;
}

bool AnyThreadHasDebugger(Pid pid) {
  return std::ranges::any_of(NumberedEntries(fmt::format("/proc/{}/task", pid)), HasDebugger);
}

bool HandlesBreakpoints(Pid pid) {
  const ProcessStatus status = StatusOfTask(pid);
  std::string_view mask = status.Field("SigCgt");
  mask.remove_prefix(std::min(mask.find_first_not_of(" \t"), mask.size()));
  uint64_t caught = 0;
  std::from_chars(mask.data(), mask.data() + mask.size(), caught, 16);
  return (caught >> (SIGTRAP - 1) & 1) != 0;
}

}  // namespace bg
