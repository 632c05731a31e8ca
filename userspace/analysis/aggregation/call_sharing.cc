#include "userspace/analysis/aggregation/call_sharing.h"

#include <vector>

#include "userspace/model/share.h"

namespace bg::aggregation {
namespace {

constexpr double kFewestCallSamples = 3;

// The calls of one function along one path or edge.
struct CallPortion {
  double call_samples = 0;
  double weight = 0;
  double in_slices = 0;
  uint64_t calls = 0;
  size_t known_paths = 0;
};

class FunctionSharer {
 public:
  explicit FunctionSharer(const FunctionSums& sums)
      : sums_(sums),
        kept_(sums.muted_calls),
        estimate_(sums.estimate.value_or(EstimatedCalls())),
        all_samples_(std::max(estimate_.call_samples, kept_.call_samples)),
        all_weight_(std::max(estimate_.call_sample_weight, kept_.call_sample_weight)) {
    const bool kept_all = kept_.call_sample_weight == all_weight_;
    const Share share = kept_all ? Share() : ShareOf(kept_.call_sample_weight);
    whole_ = Count(RoundedCount(std::max(estimate_.calls * share.value, kept_.in_slices)), share,
                   kept_.in_slices);
    // A function that ran within the filters was called there, though no call sample shows it.
    const bool missed = !kept_all && kept_.call_samples == 0 && RoundedCount(estimate_.calls) > 0;
    whole_.is_unknown = kept_.has_run() && (!sums.estimate || missed);
  }

  const CallCount& whole() const { return whole_; }

  // `own` are the function's paths on which it ran while it was muted.
  void ShareAmong(std::span<const NodeId> own, std::span<const PathSums> paths,
                  SharedCalls& shared) {
    // Spans tell where a function is called only if no sample does.
    const auto is_known = [&](NodeId id) {
      return paths[id].muted_calls.is_in_samples || !kept_.is_in_samples;
    };
    known_paths_ =
        std::ranges::count_if(own, is_known) + (sums_.has_run_muted_without_path ? 1 : 0);

    std::map<std::pair<FunctionId, FunctionId>, CallPortion> edges;
    CarriedRounding round;
    for (const NodeId id : own) {
      const MutedCalls& seen = paths[id].muted_calls;
      const double part =
          seen.call_samples > 0 ? seen.call_sample_weight / kept_.call_sample_weight : 0;
      const CallPortion portion{.call_samples = seen.call_samples,
                                .weight = seen.call_sample_weight,
                                .in_slices = seen.in_slices,
                                .calls = round(static_cast<double>(whole_.calls) * part),
                                .known_paths = is_known(id) ? 1U : 0U};
      shared.paths[id] = CountOf(portion);
      const FunctionId caller = paths[paths[id].parent].function;
      if (caller == kProgramPath) continue;
      CallPortion& edge = edges[{caller, paths[id].function}];
      edge.call_samples += portion.call_samples;
      edge.weight += portion.weight;
      edge.in_slices += portion.in_slices;
      edge.calls += portion.calls;
      edge.known_paths += portion.known_paths;
    }
    for (const auto& [ends, portion] : edges) shared.edges[ends] = CountOf(portion);
  }

 private:
  Share ShareOf(double weight) const { return SampledShare(weight / all_weight_, all_samples_); }

  // The interval of a share of the estimate, of which `seen` calls are certain.
  CallCount Count(uint64_t calls, const Share& share, double seen) const {
    const uint64_t low = std::min(RoundedCount(std::max(estimate_.low * share.low, seen)), calls);
    const uint64_t high = std::max(RoundedCount(estimate_.high * share.high), calls);
    return {.calls = calls, .margin_below = calls - low, .margin_above = high - calls};
  }

  CallCount CountOf(const CallPortion& portion) const {
    if (!sums_.estimate) return {.calls = RoundedCount(portion.in_slices), .is_unknown = true};
    if (whole_.calls == 0 || portion.known_paths == known_paths_) return whole_;
    if (portion.call_samples < kFewestCallSamples) return {.is_unknown = true};
    return Count(portion.calls, ShareOf(portion.weight), portion.in_slices);
  }

  const FunctionSums& sums_;
  const MutedCalls& kept_;
  const EstimatedCalls estimate_;
  const double all_samples_;  // Before any filter.
  const double all_weight_;
  CallCount whole_;
  size_t known_paths_ = 0;
};

}  // namespace

void CallCount::AddTo(Measures& measures) const {
  measures.calls += calls;
  measures.calls_margin_below += margin_below;
  measures.calls_margin_above += margin_above;
  measures.calls_unknown |= is_unknown;
  measures.estimated = true;
}

SharedCalls ShareCalls(std::span<const PathSums> paths, const FunctionTable& functions) {
  std::map<FunctionId, std::vector<NodeId>> paths_of;
  for (NodeId id = 1; id < paths.size(); ++id) {
    if (paths[id].of_function != nullptr && paths[id].muted_calls.has_run()) {
      paths_of[paths[id].function].push_back(id);
    }
  }
  SharedCalls shared;
  for (const auto& [function, sums] : functions) {
    if (!sums.estimate && !sums.muted_calls.has_run()) continue;
    FunctionSharer sharer(sums);
    shared.functions[function] = sharer.whole();
    sharer.ShareAmong(paths_of[function], paths, shared);
  }
  return shared;
}

void SetMarginsOfWeights(const Sums& sums, FunctionKind kind, const Run& run, Measures& measures) {
  const auto drawn = static_cast<double>(sums.weighted_spans);
  const double exact = sums.calls - sums.weighted_calls;
  double low = sums.calls;
  double high = sums.calls;
  if (kind == FunctionKind::kUser) {
    if (!measures.estimated || run.samples_muted_functions) return;
    // Counts that were scaled up from windows have errors that no number of calls makes smaller.
    low /= 2;
    high *= 2;
  } else if (drawn > 0) {
    // The score interval of a Poisson count.
    const double middle = drawn + kZScore * kZScore / 2;
    const double reach = kZScore * std::sqrt(drawn + kZScore * kZScore / 4);
    low = exact + sums.weighted_calls * (middle - reach) / drawn;
    high = exact + sums.weighted_calls * (middle + reach) / drawn;
  }
  low = std::max(low, exact + drawn);
  measures.calls_margin_below = measures.calls - std::min(RoundedCount(low), measures.calls);
  measures.calls_margin_above = std::max(RoundedCount(high), measures.calls) - measures.calls;
}

}  // namespace bg::aggregation
