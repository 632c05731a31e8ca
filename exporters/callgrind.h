#pragma once

#include "userspace/base/output.h"
#include "userspace/model/profile.h"

namespace bg {

// The format of KCachegrind and callgrind_annotate, with the events Nanoseconds and Samples.
// Caveats are `desc:` lines, and the names of estimated functions end in " [estimated]".
void WriteCallgrind(const Profile& profile, Output& output);

}  // namespace bg
