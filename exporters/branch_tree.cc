#include "exporters/branch_tree.h"

#include <algorithm>
#include <queue>

namespace bg {
namespace {

constexpr size_t kLongestCycle = 256;

}  // namespace

BranchTree::BranchTree(const Profile& profile, const GraphOptions& options)
    : profile_(profile), options_(options) {
  // The branch of each open node; 0 outside the focus.
  std::vector<NodeId> open;
  const auto enter = [&](NodeId id) {
    open.push_back(id == Profile::kRoot ? 0 : Add(id, open.back()));
  };
  WalkTree(profile.nodes, Profile::kRoot, enter, [&](NodeId) {
    --branches_[open.back()].on_stack;
    open.pop_back();
  });
}

size_t BranchTree::Prune() {
  std::vector<bool> is_kept(branches_.size());
  std::priority_queue<std::pair<double, int64_t>> next;
  next.emplace(0, 0);
  size_t kept = 0;
  for (; !next.empty() && (options_.max_paths == 0 || kept <= options_.max_paths); ++kept) {
    const NodeId id = -next.top().second;
    next.pop();
    is_kept[id] = true;
    for (const NodeId child : branches_[id].children) next.emplace(Share(child), -int64_t{child});
  }
  const bool by_weight = options_.heaviest_first || !profile_.has_calls();
  for (Branch& branch : branches_) {
    branch.hidden_children =
        std::erase_if(branch.children, [&](NodeId id) { return !is_kept[id]; });
    // The order in which samples first met the callees is chance.
    const auto is_sampled = [&](NodeId id) { return branches_[id].measures.time_from_samples; };
    if (by_weight || std::ranges::any_of(branch.children, is_sampled))
      SortByWeight(branch.children);
  }
  return branches_.size() - kept;
}

NodeId BranchTree::Add(NodeId id, NodeId parent) {
  const Node& node = profile_.nodes[id];
  if (parent == 0 && options_.focus) {
    if (!options_.focus(profile_.function(node.function))) return 0;
    entries_.push_back(id);
  }
  NodeId at = BranchFor(parent, node.function);
  if (branches_[at].repeats != 0) {
    const Measures& calls = node.measures;
    AddOwn(branches_[at].measures, {.calls = calls.calls,
                                    .calls_margin_below = calls.calls_margin_below,
                                    .calls_margin_above = calls.calls_margin_above,
                                    .estimated = calls.estimated,
                                    .calls_unknown = calls.calls_unknown});
    at = branches_[at].repeats;
  }
  Branch& branch = branches_[at];
  AddOwn(branch.measures, node.measures);
  if (branch.on_stack++ == 0) AddInclusive(branch.measures, node.measures);
  branch.deepest = std::max(branch.deepest, branch.on_stack);
  branch.self_off_cpu += SelfOffCpu(profile_, id);
  branch.lost_events += node.lost_events;
  return at;
}

NodeId BranchTree::BranchFor(NodeId parent, FunctionId function) {
  const bool may_fold = options_.fold_recursion && parent != 0;
  if (may_fold && branches_[parent].function == function) return parent;
  const auto [entry, is_new] =
      index_.try_emplace(uint64_t{parent} << 32 | function, branches_.size());
  if (is_new) {
    branches_[parent].children.push_back(entry->second);
    branches_.push_back({.function = function,
                         .parent = parent,
                         .repeats = may_fold ? SecondAbove(parent, function) : 0});
  }
  return entry->second;
}

// The nearer of two branches of `function` from `at` up, or 0 if there are not two.
NodeId BranchTree::SecondAbove(NodeId at, FunctionId function) const {
  NodeId nearest = 0;
  for (size_t steps = 0; at != 0 && steps < kLongestCycle; ++steps, at = branches_[at].parent) {
    if (branches_[at].function != function) continue;
    if (nearest != 0) return nearest;
    nearest = at;
  }
  return 0;
}

// A server spends most of its time in a wait, so a share of the CPU time counts as much as one of
// the whole.
double BranchTree::Share(NodeId id) const {
  // A pointer back up is shown whenever its caller is.
  if (branches_[id].repeats != 0) return 1;
  const Measures& all = profile_.nodes[Profile::kRoot].measures;
  const Measures& own = branches_[id].measures;
  const auto ratio = [](double part, double whole) { return whole > 0 ? part / whole : 0; };
  const auto on_cpu = [](const Measures& of) { return (of.total - of.off_cpu).count(); };
  return std::max({ratio(own.total.count(), all.total.count()), ratio(on_cpu(own), on_cpu(all)),
                   ratio(own.samples, all.samples)});
}

void BranchTree::SortByWeight(std::vector<NodeId>& ids) const {
  std::ranges::stable_sort(ids, std::greater(), [&](NodeId id) {
    const Branch& branch = branches_[id];
    return std::tuple(branch.repeats != 0, branch.measures.total, branch.measures.samples);
  });
}

}  // namespace bg
