#include "userspace/capture/tracer/lost_main_thread.h"

#include <fmt/format.h>

#include "userspace/base/log.h"
#include "userspace/process/file_sharing.h"

namespace bg {

Status KeepReachableFiles(Pid pid, const Selection& selection, const FileRegistry& files,
                          Mailbox& mailbox, ProcessCode& code) {
  std::vector<std::string> shared;
  bool has_reachable = false;
  bool lifts_filter = false;
  std::erase_if(code.files, [&](const MappedFile& file) {
    if (!MaySelect(selection, *file.binary, file.role)) return false;
    const bool is_unfiltered = files.IsProbedEverywhere(*file.binary);
    const bool is_reachable = is_unfiltered || IsPrivateTo(*file.binary, pid);
    if (!is_reachable) shared.emplace_back(file.binary->name());
    has_reachable |= is_reachable;
    lifts_filter |= is_reachable && !is_unfiltered;
    return !is_reachable;
  });
  // Nothing is known of the other processes that may come to map a file.
  if (lifts_filter) code.return_probe_hazard = "its main thread has exited";

  const std::string fact = fmt::format("the main thread of process {} has exited", pid);
  if (!shared.empty()) {
    const std::string loss = fmt::format("{}, so probes in {} could slow other processes too", fact,
                                         fmt::join(shared, ", "));
    if (!has_reachable)
      return Fail(loss, "run a private copy of the program, or sample it with `profile`");
    mailbox.PostNotice(Anomaly::kModuleSkipped, loss);
  }
  mailbox.PostNotice(Anomaly::kMainThreadExited, fmt::format("process {}", pid));
  if (lifts_filter) LogInfo(fact + "; any process that now starts its program pays for the probes");
  return {};
}

}  // namespace bg
