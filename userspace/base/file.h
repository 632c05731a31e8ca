#pragma once

#include <string>
#include <vector>

#include "userspace/base/result.h"
#include "userspace/base/units.h"

namespace bg {

// The whole of a small file, such as one in /proc. A file longer than `limit` is an error.
Result<std::string> ReadFile(const std::string& path, size_t limit = 64 << 20);

Result<std::string> ReadLink(const std::string& path);

// The entries of a folder that are numbers, such as the processes in /proc. None if it is gone.
std::vector<Pid> NumberedEntries(const std::string& folder);

}  // namespace bg
