// Where a dynamic loader can be caught changing what is mapped.
#pragma once

#include <vector>

#include "symbolizer/binary.h"

namespace bg {

// Empty unless the file is a loader.
std::vector<FileOffset> LoaderHooksOf(const Binary& binary, bool may_probe_calls);

}  // namespace bg
