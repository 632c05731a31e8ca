// Who else a probe with no pid filter would reach.
#pragma once

#include <string>

namespace bg {

// False for a system file when we are in a PID namespace: processes outside it may map the file.
bool OnlyOurNamespaceMayMap(const std::string& path);

}  // namespace bg
