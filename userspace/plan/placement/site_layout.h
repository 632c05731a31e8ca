// Turns the chosen methods into sites and their actions.
#pragma once

#include "userspace/plan/placement/subjects.h"
#include "userspace/plan/values/fetch_plan.h"

namespace bg {

// Also adds the library functions that `context` asks for to the plan.
void LayOutSites(Subjects& subjects, const PlanContext& context, const FetchPlanner& fetches);

}  // namespace bg
