#include "userspace/plan/selection/obstacles.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace bg {

std::vector<Obstacle> ObstaclesOf(const FilePlan& file) {
  const Binary& binary = *file.binary;
  const Plan& plan = file.plan;
  std::map<std::string_view, Obstacle> by_reason;
  for (const Plan::Skipped& skipped : plan.skipped) {
    // Every program has an entry point, and nobody misses it unless it is all that was asked for.
    if (skipped.symbol->address == binary.entry_point() &&
        plan.origins.size() + plan.skipped.size() > 1) {
      continue;
    }
    Obstacle& obstacle = by_reason[skipped.reason];
    if (obstacle.functions++ > 0) continue;
    const std::string name = binary.DisplayName(*skipped.symbol);
    // A function without a name is called after its file already.
    obstacle.detail =
        skipped.symbol->name.empty()
            ? fmt::format("{}, because {}", name, skipped.reason)
            : fmt::format("{} in {}, because {}", name, binary.name(), skipped.reason);
  }
  std::vector<Obstacle> obstacles;
  obstacles.reserve(by_reason.size());
  for (auto& [reason, obstacle] : by_reason) obstacles.push_back(std::move(obstacle));
  std::ranges::stable_sort(obstacles, std::greater(), &Obstacle::functions);
  return obstacles;
}

std::vector<std::string> NamedButSkipped(const FilePlan& file, const Selection& selection) {
  std::vector<std::string> sentences;
  for (const auto* patterns : {&selection.included, &selection.pinned}) {
    for (const ProbePattern& pattern : *patterns) {
      if (pattern.matcher().best_fit() <= NameFit::kExpression || !pattern.AppliesTo(*file.binary))
        continue;
      const auto is_meant = [&](const auto& function) {
        return function.symbol != nullptr && pattern.MatchesAnyOf(file.names->Of(*function.symbol));
      };
      const auto skipped = std::ranges::find_if(file.plan.skipped, is_meant);
      // An ifunc has implementations for other CPUs, which nobody misses.
      if (skipped == file.plan.skipped.end() || std::ranges::any_of(file.plan.origins, is_meant))
        continue;
      sentences.push_back(fmt::format("{} means {}, which cannot be probed because {}",
                                      pattern.Quoted(), file.binary->DisplayName(*skipped->symbol),
                                      skipped->reason));
    }
  }
  return sentences;
}

}  // namespace bg
