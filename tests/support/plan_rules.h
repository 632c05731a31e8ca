#pragma once

#include <string>

#include "userspace/plan/planner.h"

namespace bg {

// Plans every function of the file.
Plan PlanEverything(const Binary& binary, const PlanOptions& options);

// The first thing that must never be so in any plan, whatever the file holds. Empty if none.
std::string BrokenRule(const Binary& binary, const Plan& plan);

}  // namespace bg
