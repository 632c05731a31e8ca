#pragma once

#include "userspace/base/output.h"
#include "userspace/model/profile.h"

namespace bg {

// A gzipped profile.proto. Traced calls give the sample types `calls` and `time`, and sampled
// stacks give `samples` and `sampled_time`. Caveats are its comments, and paths that are estimated
// or lost events carry the labels `estimated` and `lost_events`.
// Profile collectors know `sampled_time` as "cpu", which is right if no thread was blocked.
void WritePprof(const Profile& profile, Output& output,
                std::string_view sampled_time = "sampled_time");

}  // namespace bg
