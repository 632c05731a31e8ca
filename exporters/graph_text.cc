#include "exporters/graph_text.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "exporters/text_style.h"

namespace bg {
namespace {

// Deeper than this, the indentation starts again from the left.
constexpr size_t kIndentLevels = 32;
constexpr size_t kLongestCycle = 256;
constexpr size_t kCallerPathsShown = 5;
constexpr size_t kCallersShown = 12;

// A line of the graph: one path, or several that recursion or the focus made one.
struct Branch {
  FunctionId function = 0;
  NodeId parent = 0;
  std::vector<NodeId> children;
  Measures measures;
  uint64_t lost_events = 0;
  // If set, the calls are those of this branch further up, and the line only points there.
  NodeId repeats = 0;
  uint32_t on_stack = 0;
  uint32_t deepest = 0;
  size_t hidden_children = 0;
};

class BranchTree {
 public:
  BranchTree(const Profile& profile, const GraphOptions& options)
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

  // Keeps the heaviest branches, puts them in order, and returns how many it left out.
  size_t Prune() {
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
      if (!by_weight) continue;
      std::stable_sort(branch.children.begin(), branch.children.end(),
                       [&](NodeId a, NodeId b) { return Share(a) > Share(b); });
    }
    return branches_.size() - kept;
  }

  const std::vector<Branch>& branches() const { return branches_; }
  // The outermost nodes of the focus.
  const std::vector<NodeId>& entries() const { return entries_; }

 private:
  NodeId Add(NodeId id, NodeId parent) {
    const Node& node = profile_.nodes[id];
    if (parent == 0 && options_.focus) {
      if (!options_.focus(profile_.function(node.function))) return 0;
      entries_.push_back(id);
    }
    NodeId at = BranchFor(parent, node.function);
    if (branches_[at].repeats != 0) {
      branches_[at].measures.calls += node.measures.calls;
      branches_[at].measures.estimated |= node.measures.estimated;
      at = branches_[at].repeats;
    }
    Branch& branch = branches_[at];
    AddOwn(branch.measures, node.measures);
    if (branch.on_stack++ == 0) AddInclusive(branch.measures, node.measures);
    branch.deepest = std::max(branch.deepest, branch.on_stack);
    branch.lost_events += node.lost_events;
    return at;
  }

  NodeId BranchFor(NodeId parent, FunctionId function) {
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
  NodeId SecondAbove(NodeId at, FunctionId function) const {
    NodeId nearest = 0;
    for (size_t steps = 0; at != 0 && steps < kLongestCycle; ++steps, at = branches_[at].parent) {
      if (branches_[at].function != function) continue;
      if (nearest != 0) return nearest;
      nearest = at;
    }
    return 0;
  }

  double Share(NodeId id) const {
    // A pointer back up is shown whenever its caller is.
    if (branches_[id].repeats != 0) return 1;
    const Measures& all = profile_.nodes[Profile::kRoot].measures;
    const Measures& own = branches_[id].measures;
    const auto ratio = [](double part, double whole) { return whole > 0 ? part / whole : 0; };
    return std::max(ratio(own.total.count(), all.total.count()), ratio(own.samples, all.samples));
  }

  const Profile& profile_;
  const GraphOptions& options_;
  std::vector<Branch> branches_{1};
  std::unordered_map<uint64_t, NodeId> index_;
  std::vector<NodeId> entries_;
};

std::string BranchRemarks(const Branch& branch, const TextStyle& style) {
  std::vector<std::string> remarks = Remarks(branch.measures);
  if (branch.repeats != 0) remarks.emplace_back("recurs; counted above");
  if (branch.deepest > 1)
    remarks.push_back(fmt::format("recursive, {} deep", FormatCount(branch.deepest)));
  if (branch.hidden_children > 0)
    remarks.push_back(fmt::format("+{} small", branch.hidden_children));
  std::string text = remarks.empty() ? "" : style.Dim(fmt::format("  ({})", Joined(remarks)));
  if (branch.lost_events > 0) {
    text += style.Alert(fmt::format("  [{} lost]", CountOf(branch.lost_events, "event")));
  }
  return text;
}

void WriteCallers(const Profile& profile, std::vector<NodeId> entries,
                  const MeasureColumns& columns, Output& output) {
  const TextStyle style(output);
  std::stable_sort(entries.begin(), entries.end(), [&](NodeId a, NodeId b) {
    const Measures& first = profile.nodes[a].measures;
    const Measures& second = profile.nodes[b].measures;
    return std::tie(first.total, first.samples) > std::tie(second.total, second.samples);
  });
  output.Print("{}\n", style.Bold(columns.Heading() + "CALLED FROM"));
  for (size_t i = 0; i < std::min(entries.size(), kCallerPathsShown); ++i) {
    std::vector<std::string> path;
    NodeId at = entries[i];
    for (; at != Profile::kRoot && path.size() <= kCallersShown; at = profile.nodes[at].parent) {
      path.push_back(style.Name(profile.function(profile.nodes[at].function)));
    }
    if (at != Profile::kRoot) path.emplace_back("…");
    output.Print("{}{}\n", columns.Row(profile.nodes[entries[i]].measures), Joined(path, " ← "));
  }
  if (entries.size() > kCallerPathsShown) {
    output.Print("{}\n", style.Dim(fmt::format("# and {} more; `graph -C FUNCTION` shows them all.",
                                               FormatCount(entries.size() - kCallerPathsShown))));
  }
  output.Write("\n");
}

void WriteBranches(const Profile& profile, const std::vector<Branch>& branches,
                   const MeasureColumns& columns, Output& output) {
  const TextStyle style(output);
  // For each open branch below the outermost, whether a sibling follows it.
  std::vector<bool> has_next;
  const auto enter = [&](NodeId id) {
    if (id == 0) return;
    const Branch& branch = branches[id];
    std::string lines;
    if (branch.parent != 0) {
      has_next.push_back(branches[branch.parent].children.back() != id);
      const size_t first = (has_next.size() - 1) / kIndentLevels * kIndentLevels;
      if (first > 0) lines = fmt::format("[+{}] ", first);
      for (size_t i = first; i + 1 < has_next.size(); ++i) lines += has_next[i] ? "│ " : "  ";
      lines += has_next.back() ? "├ " : "└ ";
    }
    output.Print("{}{}{}{}\n", columns.Row(branch.measures, branch.repeats == 0), style.Dim(lines),
                 style.Name(profile.function(branch.function)), BranchRemarks(branch, style));
  };
  WalkTree(branches, 0, enter, [&](NodeId id) {
    if (branches[id].parent != 0) has_next.pop_back();
  });
}

}  // namespace

void WriteGraph(const Profile& profile, const GraphOptions& options, Output& output) {
  BranchTree tree(profile, options);
  if (tree.branches().size() == 1) return;
  const size_t left_out = tree.Prune();
  const TextStyle style(output);
  const MeasureColumns columns(profile, style);
  if (options.focus) WriteCallers(profile, tree.entries(), columns, output);
  output.Print("{}\n", style.Bold(columns.Heading() + "FUNCTION"));
  WriteBranches(profile, tree.branches(), columns, output);
  if (left_out > 0) {
    output.Print("{}\n", style.Dim(fmt::format("# {} left out; --full shows every path.",
                                               CountOf(left_out, "small path"))));
  }
  WriteLegend(profile, output);
}

}  // namespace bg
