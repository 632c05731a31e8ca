// The probes in Go's runtime that tell what becomes of goroutines. They belong to no function.
#pragma once

#include <vector>

#include "symbolizer/binary.h"
#include "userspace/model/probe.h"
#include "userspace/plan/placement/placement.h"

namespace bg {

// Adds the sites that see frames end without a return and, `with_scheduler`, those that see
// goroutines wait. Does nothing unless `binary` is Go's and passes arguments in registers.
void AddGoRuntimeSites(const Binary& binary, const PlacementRules& rules, bool with_scheduler,
                       ProbePlan& plan);

// Those sites, from `first` on, in the groups that are of use only together.
std::vector<std::vector<uint32_t>> GoRuntimeSiteGroups(const ProbePlan& plan, uint32_t first = 0);

}  // namespace bg
