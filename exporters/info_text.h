#pragma once

#include <string>

#include "userspace/base/output.h"
#include "userspace/model/profile.h"

namespace bg {

// What was recorded, where and how, and what is missing from it. `size` is that of the file.
void WriteInfo(const Profile& profile, uint64_t size, Output& output);

// When the run began: "2025-03-01T14:05:09Z".
std::string StartDate(const Run& run);
// From the run's start to its end, or to the last that is known of it.
Duration RunLength(const Profile& profile);

}  // namespace bg
