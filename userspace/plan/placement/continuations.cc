#include "userspace/plan/placement/continuations.h"

#include <algorithm>

#include "userspace/plan/code/eligibility.h"

namespace bg {
namespace {

// Each function that leads to a continuation gets actions of its own there.
constexpr size_t kMostContinuations = 16;
constexpr size_t kLongestContinuation = 1 << 14;  // Instructions.
constexpr int kMostEnds = 64;

bool CanCoverEnds(const Body& body, const PlacementRules& rules) {
  if (body.code.size() > kLongestContinuation) return false;
  int ends = 0;
  for (Index i = 0; i < body.code.size(); ++i) {
    const bool is_end = body.code[i].flow == Flow::kReturn || body.code[i].leaves;
    if (is_end && (++ends > kMostEnds || CoverSharedEnd(body, i, rules).empty())) return false;
  }
  return !body.runs_off_end;
}

}  // namespace

std::vector<const Body*> ContinuationsOf(const Body& body, CallGraph& graph,
                                         const PlacementRules& rules,
                                         const std::function<bool(const Symbol&)>& may_follow) {
  std::vector<const Body*> found = {&body};
  for (size_t next = 0; next < found.size(); ++next) {
    for (const Instruction& jump : found[next]->code) {
      const Symbol* target =
          jump.leaves && jump.is_direct_jump() ? graph.FunctionAt(jump.target) : nullptr;
      if (target == nullptr || found.size() > kMostContinuations || !may_follow(*target) ||
          !graph.binary().HasUnwindInfo(target->address) ||
          !WhyNotProbeFunction(graph, *target).empty()) {
        continue;
      }
      const Body* other = &graph.BodyOf(*target);
      if (std::find(found.begin(), found.end(), other) == found.end() &&
          CanCoverEnds(*other, rules)) {
        found.push_back(other);
      }
    }
  }
  found.erase(found.begin());
  return found;
}

std::vector<Placement> CoverSharedEnd(const Body& body, Index end, const PlacementRules& rules) {
  const Placer placer(body, rules);
  std::vector<Placement> probes = placer.Approaches(end, std::nullopt).probes;
  const auto lacks_slot = [](const Placement& at) { return at.depth == Action::kUnknownDepth; };
  if (std::none_of(probes.begin(), probes.end(), lacks_slot)) return probes;
  if (placer.ProbingAt(end) == Probing::kNever) return {};
  return {{.index = end, .when = TakenWhen(body.code[end])}};
}

}  // namespace bg
