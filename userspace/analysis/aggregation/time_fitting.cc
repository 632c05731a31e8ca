#include "userspace/analysis/aggregation/time_fitting.h"

#include "userspace/model/go_waits.h"

namespace bg::aggregation {
namespace {

// In whole nanoseconds, held as real numbers so that no sum can overflow.
struct TimeClaim {
  double measured = 0;  // In the path's own spans.
  double floor = 0;
  double wish = 0;
  double self_wish = 0;  // It shrinks along with the wishes of the children.
  double ceiling = 0;    // It holds if the path is an outermost one.
  bool has_sampled_time = false;
  bool is_cut_off = false;

  double children_floor = 0;
  double children_wish = 0;
  double unsampled_children = 0;  // Their time is in the samples of this path's self time.
  double go_waits = 0;            // In this path and below it. No sample holds that time.

  double scale = 1;  // Of what the children wish for beyond their floors.
};

class TimeFitter {
 public:
  TimeFitter(std::span<const PathSums> paths, const MutedFunctions& muted, const Catalog& catalog)
      : paths_(paths), muted_(muted), catalog_(catalog), claims_(paths.size()) {}

  std::vector<FittedTime> Fit() {
    for (NodeId id = 1; id < paths_.size(); ++id) {
      const PathSums& path = paths_[id];
      claims_[id].is_cut_off =
          claims_[path.parent].is_cut_off ||
          (path.of_function != nullptr && catalog_.function(path.function).name == kCutOffFrame);
    }
    for (NodeId id = paths_.size(); id-- > 1;) {
      if (paths_[id].function != kProgramPath) Claim(id);
    }
    std::vector<FittedTime> times(paths_.size());
    for (NodeId id = 1; id < paths_.size(); ++id) {
      if (paths_[id].function != kProgramPath) times[id] = Grant(id);
    }
    return times;
  }

 private:
  void Claim(NodeId id) {
    const PathSums& path = paths_[id];
    TimeClaim& claim = claims_[id];
    const bool was_muted = muted_.WasEverMuted(path.function);
    const bool is_timed =
        path.of_function != nullptr ? path.of_function->has_timed_call : path.sums.calls > 0;
    claim.measured = std::round(path.sums.time - (was_muted ? path.sums.under_way_time : 0));
    claim.floor = std::max(claim.measured + (was_muted ? std::round(path.below_untimed) : 0),
                           claim.children_floor);

    // A function that is only ever under way takes the larger of its two times.
    const SampledTime& sampled = is_timed ? path.sampled_while_muted : path.sampled;
    claim.has_sampled_time = sampled.total > (is_timed ? 0 : claim.measured);
    const auto own_part = [&](double self) {
      return std::max(self - claim.unsampled_children, 0.0);
    };
    double in_all = path.sampled.total;
    if (claim.has_sampled_time) {
      claim.wish = std::max(claim.floor, own_part(sampled.self) + claim.children_wish);
      // The children's totals do not tell which part lies in the measured calls and which beside
      // them, so a path that has both kinds of time adds them up whole.
      if (is_timed && claim.measured > 0) {
        in_all = claim.measured + sampled.total;
        claim.wish = std::max(claim.wish, in_all);
      }
      claim.self_wish = claim.wish - claim.children_wish;
    } else if (claim.measured > 0 || path.sums.calls > 0 || (is_timed && claim.is_cut_off)) {
      // Below a cut, the calls of a probed function were measured on the path that they really had.
      claim.wish = claim.floor;
      claim.self_wish = own_part(path.sampled.self);
    } else {
      claim.wish = std::max(claim.floor, claim.children_wish);
    }
    if (path.of_function != nullptr && IsGoWait(catalog_, path.function))
      claim.go_waits = claim.floor;
    claim.ceiling =
        std::max(claim.floor, in_all + std::round(path.below_unsampled) + claim.go_waits);

    TimeClaim& parent = claims_[path.parent];
    parent.children_floor += claim.floor;
    parent.children_wish += claim.wish;
    parent.go_waits += claim.go_waits;
    if (path.of_function != nullptr && !CanBeSampled(catalog_, path.function)) {
      parent.unsampled_children += claim.floor - claim.go_waits;
    }
  }

  FittedTime Grant(NodeId id) {
    const PathSums& path = paths_[id];
    TimeClaim& claim = claims_[id];
    const double total =
        paths_[path.parent].function == kProgramPath
            ? std::min(claim.wish, claim.ceiling)
            : claim.floor + std::floor((claim.wish - claim.floor) * claims_[path.parent].scale);
    const double room = total - claim.children_floor;
    const double wished = claim.children_wish - claim.children_floor + claim.self_wish;
    if (wished > room) claim.scale = room > 0 ? room / wished : 0;

    const bool was_muted = muted_.WasEverMuted(path.function);
    const bool is_from_samples =
        claim.has_sampled_time || total > claim.floor || (was_muted && claim.measured == 0);
    return {.total = Duration(RoundedCount(is_from_samples || was_muted ? total : claim.measured)),
            .off_cpu = Duration(RoundedCount(path.sampled_off_cpu * claim.scale)),
            .is_from_samples = is_from_samples};
  }

  const std::span<const PathSums> paths_;
  const MutedFunctions& muted_;
  const Catalog& catalog_;
  std::vector<TimeClaim> claims_;
};

}  // namespace

std::vector<FittedTime> FitTimes(std::span<const PathSums> paths, const MutedFunctions& muted,
                                 const Catalog& catalog) {
  return TimeFitter(paths, muted, catalog).Fit();
}

}  // namespace bg::aggregation
