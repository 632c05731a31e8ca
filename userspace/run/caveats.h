#pragma once

#include "userspace/model/profile.h"

namespace bg {

// Says on standard error what is missing or estimated.
void WarnOfCaveats(const Profile& profile);

}  // namespace bg
