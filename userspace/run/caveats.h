#pragma once

#include "userspace/model/profile.h"

namespace bg {

// Says on standard error what is missing or estimated. With --verbose, routine notes come in full.
void WarnOfCaveats(const Profile& profile);

}  // namespace bg
