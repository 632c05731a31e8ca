// Targets that are found again whenever they start. Their `find` may be called from any thread.
#pragma once

#include "userspace/process/target.h"

namespace bg {

// The processes that run the file at this path, or ran it before it was replaced. Symbolic links
// are followed anew at each search, and the file need not exist yet.
Target ExecutableTarget(const std::string& path);

// The processes of this name, as `pgrep -x` has it. The kernel keeps only 15 bytes of a name.
Target NamedTarget(const std::string& name);

}  // namespace bg
