#pragma once

#include "exporters/thinned_timeline.h"
#include "userspace/base/output.h"
#include "userspace/model/profile.h"

namespace bg {

// One page that needs no network. `timeline` has seen the same stream that `profile` merged.
void WriteHtmlReport(const Profile& profile, const ThinnedTimeline& timeline, Output& output);

}  // namespace bg
