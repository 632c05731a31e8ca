#pragma once

#include "userspace/base/output.h"
#include "userspace/model/profile.h"

namespace bg {

// "outer;inner VALUE", a line for each path whose own value is not zero. A semicolon in a name
// becomes a colon.
void WriteFolded(const Profile& profile, Weight weight, Output& output);

}  // namespace bg
