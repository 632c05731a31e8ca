// Opens files whose paths a target chose. We may be root, so a path must not lead out of the
// target's own root, and nothing but a regular file is ever opened: opening a FIFO blocks, and
// opening a device acts on it.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <string>

#include "userspace/base/result.h"
#include "userspace/base/unique_fd.h"
#include "userspace/base/units.h"

namespace bg {

enum class Symlinks : uint8_t { kRefuse, kFollowInsideRoot };

// For a path that we or the user chose.
Result<UniqueFd> OpenRegularFile(const std::string& path);

// A handle on a folder such as "/proc/12/root", which outlives the process. Empty on failure.
UniqueFd OpenRootFolder(const std::string& path);
// A file that `allow` turns down is not opened.
Result<UniqueFd> OpenInsideRoot(const UniqueFd& root, const std::string& path, Symlinks symlinks,
                                const std::function<bool(const struct stat&)>& allow = {});

// All zeros if `fd` is not open.
struct stat StatusOf(int fd);

// Fills `out` from `offset`, and returns how much of it the file had.
size_t ReadFileAt(int fd, uint64_t offset, std::span<uint8_t> out);

// An anonymous file that holds `bytes`.
Result<UniqueFd> MakeMemoryFile(Bytes bytes);

}  // namespace bg
