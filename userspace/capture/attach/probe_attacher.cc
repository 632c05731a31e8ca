#include "userspace/capture/attach/probe_attacher.h"

#include <cerrno>

#include "userspace/capture/attach/features.h"
#include "userspace/capture/attach/tracefs_attacher.h"
#include "userspace/capture/attach/uprobe_multi.h"

namespace bg {

Result<std::unique_ptr<ProbeAttacher>> MakeProbeAttacher() {
  if (!CheckUprobeMulti()) return MakeTracefsAttacher();
  return MakeUprobeMultiAttacher();
}

bool IsRefusal(const Error& error) {
  constexpr int kNotSupported = 524;  // ENOTSUPP, which only the kernel's headers have.
  return error.code == kNotSupported || error.code == EOPNOTSUPP || error.code == ENOEXEC;
}

}  // namespace bg
