// Turns an Aggregator's sums into the nodes, functions and edges of a Profile.
#pragma once

#include <set>
#include <string>
#include <unordered_map>

#include "userspace/analysis/aggregation/path_sums.h"
#include "userspace/model/muted_functions.h"

namespace bg::aggregation {

struct AllSums {
  // The root, then a path for each program, and below those the calls.
  std::span<const PathSums> paths;
  const FunctionTable& functions;
  const std::unordered_map<NodeId, std::string>& program_names;
  const std::set<FunctionId>& estimated;  // Muted at any time, whether sampled or weighted.
  const MutedFunctions& muted;
  Duration clock{};  // The time that the sums cover.
};

void AddNotice(const Notice& notice, Profile& profile);

// `profile` has its catalog and its run. Figures that contradict each other add an anomaly.
void CompleteProfile(const AllSums& sums, Profile& profile);

}  // namespace bg::aggregation
