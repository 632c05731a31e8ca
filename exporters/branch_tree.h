// The lines of the text graph: a profile's paths, with recursion folded, narrowed to a focus, and
// cut down to those that matter most.
#pragma once

#include <unordered_map>
#include <vector>

#include "exporters/graph_text.h"

namespace bg {

// A line of the graph: one path, or several that recursion or the focus made one.
struct Branch {
  FunctionId function = 0;
  NodeId parent = 0;
  std::vector<NodeId> children;
  Measures measures;
  Duration self_off_cpu{};
  uint64_t lost_events = 0;
  // If set, the calls are those of this branch further up, and the line only points there.
  NodeId repeats = 0;
  uint32_t on_stack = 0;
  uint32_t deepest = 0;
  size_t hidden_children = 0;
};

class BranchTree {
 public:
  BranchTree(const Profile& profile, const GraphOptions& options);

  // Keeps the heaviest branches, puts them in order, and returns how many it left out.
  size_t Prune();

  // The first is the root, which is no line.
  const std::vector<Branch>& branches() const { return branches_; }
  // The outermost nodes of the focus.
  const std::vector<NodeId>& entries() const { return entries_; }

 private:
  NodeId Add(NodeId id, NodeId parent);
  NodeId BranchFor(NodeId parent, FunctionId function);
  NodeId SecondAbove(NodeId at, FunctionId function) const;
  double Share(NodeId id) const;
  void SortByWeight(std::vector<NodeId>& ids) const;

  const Profile& profile_;
  const GraphOptions& options_;
  std::vector<Branch> branches_{1};
  std::unordered_map<uint64_t, NodeId> index_;
  std::vector<NodeId> entries_;
};

}  // namespace bg
