// Who else a probe with no pid filter would reach.
#pragma once

#include <string>

#include "symbolizer/binary.h"

namespace bg {

// By any process that we can see, other than `owner`.
bool IsMappedByOthers(const Binary& binary, Pid owner);

// Whether probes with no filter would reach only `owner`, and processes that are yet to map it.
bool IsPrivateTo(const Binary& binary, Pid owner);

// False for a system file when we are in a PID namespace: processes outside it may map the file.
bool OnlyOurNamespaceMayMap(const std::string& path);

// Whether a process that is yet to start could have one.
bool KernelHasShadowStacks();

}  // namespace bg
