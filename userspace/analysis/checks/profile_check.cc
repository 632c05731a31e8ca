#include "userspace/analysis/checks/profile_check.h"

#include <fmt/core.h>

#include "userspace/analysis/checks/clock_limit.h"

namespace bg {
namespace {

using Breach = std::optional<std::string>;

// Sums are real numbers, and each is rounded to a nanosecond by itself.
bool Exceeds(Duration time, double most_ns, size_t terms = 1) {
  constexpr double kPrecision = 1e-9;
  return static_cast<double>(time.count()) >
         most_ns * (1 + kPrecision) + static_cast<double>(terms);
}

double InNanoseconds(Duration time) { return static_cast<double>(time.count()); }

Breach FindStackPastClock(const Profile& profile, std::span<const TimeBounds> bounds,
                          Duration clock) {
  for (NodeId id = 1; id < profile.nodes.size(); ++id) {
    const uint64_t stacks = bounds[id].stacks;
    const Node& node = profile.nodes[id];
    const Duration most = node.measures.total_estimated ? MostSampledIn(clock, profile.run) : clock;
    if (stacks == 0 ||
        !Exceeds(node.measures.total, InNanoseconds(most) * static_cast<double>(stacks),
                 profile.nodes.size())) {
      continue;
    }
    return fmt::format("{} takes {} on {} in a run of {}", profile.function(node.function).name,
                       FormatDuration(node.measures.total), CountOf(stacks, "stack"),
                       FormatDuration(clock));
  }
  return std::nullopt;
}

Breach FindCalleesPastCaller(const Profile& profile, std::span<const TimeBounds> bounds) {
  for (NodeId id = 1; id < profile.nodes.size(); ++id) {
    const Node& node = profile.nodes[id];
    const Duration own = bounds[id].measured.value_or(node.measures.total);
    Measures callees;
    for (const NodeId child : node.children) AddInclusive(callees, profile.nodes[child].measures);
    if (!Exceeds(callees.total, InNanoseconds(own), profile.nodes.size())) continue;
    return fmt::format("{} takes {}, but its callees take {}", profile.function(node.function).name,
                       FormatDuration(own), FormatDuration(callees.total));
  }
  return std::nullopt;
}

// The user's time is what is left of the total.
Breach CheckParts(const Profile& profile, FunctionId function, const Measures& measures) {
  if (std::min(measures.kernel, measures.off_cpu) >= Duration(0) &&
      !Exceeds(measures.kernel + measures.off_cpu, InNanoseconds(measures.total))) {
    return std::nullopt;
  }
  return fmt::format("{} takes {}, of which {} in the kernel and {} off the CPU",
                     profile.function(function).name, FormatDuration(measures.total),
                     FormatDuration(measures.kernel), FormatDuration(measures.off_cpu));
}

Breach FindPartsPastTotal(const Profile& profile) {
  for (const Node& node : std::span(profile.nodes).subspan(1)) {
    if (Breach breach = CheckParts(profile, node.function, node.measures)) return breach;
  }
  for (const FunctionProfile& row : profile.functions) {
    if (Breach breach = CheckParts(profile, row.function, row.measures)) return breach;
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> FindBreaches(const Profile& profile, std::span<const TimeBounds> bounds,
                                      Duration clock) {
  std::vector<std::string> breaches;
  for (const Breach& breach :
       {FindStackPastClock(profile, bounds, clock), FindCalleesPastCaller(profile, bounds),
        FindPartsPastTotal(profile)}) {
    if (breach) breaches.push_back(*breach);
  }
  return breaches;
}

}  // namespace bg
