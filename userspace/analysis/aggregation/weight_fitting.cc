#include "userspace/analysis/aggregation/weight_fitting.h"

#include <vector>

namespace bg::aggregation {
namespace {

// In nanoseconds.
struct WeightClaim {
  double floor = 0;  // What was seen.
  double wish = 0;   // With the weights.
  double children_floor = 0;
  double children_wish = 0;
  double scale = 1;  // Of what the children wish for beyond their floors.
};

}  // namespace

void FitWeights(std::span<PathSums> paths, const std::set<FunctionId>& estimated, Duration clock) {
  if (std::ranges::none_of(paths, [](const PathSums& path) { return path.sums.estimated; })) return;
  std::vector<WeightClaim> claims(paths.size());
  for (NodeId id = paths.size(); id-- > 1;) {
    const PathSums& path = paths[id];
    WeightClaim& claim = claims[id];
    claim.floor = std::max(path.sums.time - path.sums.added_by_weights, claim.children_floor);
    claim.wish = IsMeasured(path, estimated)
                     ? claim.floor
                     : std::max({claim.floor, path.sums.time, claim.children_wish,
                                 path.sums.time - path.sums.under_way_time + path.below_untimed});
    claims[path.parent].children_floor += claim.floor;
    claims[path.parent].children_wish += claim.wish;
  }

  for (NodeId id = 1; id < paths.size(); ++id) {
    PathSums& path = paths[id];
    if (path.function == kProgramPath) continue;
    WeightClaim& claim = claims[id];
    double total = claim.floor + (claim.wish - claim.floor) * claims[path.parent].scale;
    if (path.stacks > 0) {
      const double most = static_cast<double>(clock.count()) * static_cast<double>(path.stacks);
      total = std::max(std::min(total, most), claim.floor);
    }
    // The self time of a path that stands for other calls shrinks along with its children.
    if (const double wished = std::max(claim.wish, claim.children_wish); wished > total)
      claim.scale = (total - claim.children_floor) / (wished - claim.children_floor);
    Sums& sums = path.sums;
    sums.time = std::min(sums.time, total);
    sums.under_way_time = std::min(sums.under_way_time, sums.time);
    // The weighted time below a muted function's frames is counted beside that of its timed calls.
    path.below_untimed = std::min(path.below_untimed, total - (sums.time - sums.under_way_time));
    path.below_unsampled = std::min(path.below_unsampled, total);
  }
}

}  // namespace bg::aggregation
