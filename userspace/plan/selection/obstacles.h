// Words for the functions that were selected and cannot be probed.
#pragma once

#include <string>
#include <vector>

#include "userspace/plan/process_plan.h"

namespace bg {

struct Obstacle {
  std::string detail;  // One of the functions, and the reason.
  uint64_t functions = 0;
};

// One for each reason, the commonest first.
std::vector<Obstacle> ObstaclesOf(const FilePlan& file);

// A sentence for each option that asks for functions by their name, and finds all of them skipped.
std::vector<std::string> NamedButSkipped(const FilePlan& file, const Selection& selection);

}  // namespace bg
