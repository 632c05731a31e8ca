// What commands say on standard error when a result is not all that was asked for.
#pragma once

#include <string_view>

#include "userspace/analysis/filters/filters.h"
#include "userspace/run/caveats.h"

namespace bg {

// For an option that does no harm where it cannot apply: "--elapsed has no effect without
// --stream". One that would spoil the result is a usage error instead.
void WarnOfNoEffect(std::string_view option, std::string_view circumstance);

// For a run that only samples: warns of the filters that go by the length of a call.
void WarnOfCallFilters(const Filters& filters);

}  // namespace bg
