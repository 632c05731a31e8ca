// Loops are the strongly connected components of a body, found by Tarjan's algorithm without
// recursion. A jump backwards is no evidence: compilers put unlikely blocks last and jump back.
#include <algorithm>

#include "userspace/plan/code/body.h"

namespace bg {
namespace {

class LoopFinder {
 public:
  explicit LoopFinder(const Body& body)
      : body_(body), hub_(body.code.size()), order_(hub_ + 1), lowest_(hub_ + 1), loops_(hub_ + 1) {
    for (Index i = 0; i < hub_; ++i) {
      if (body.code[i].has_unseen_entry) switch_targets_.push_back(i);
    }
  }

  std::vector<uint32_t> Find() {
    for (Index start = 0; start < hub_; ++start) {
      if (order_[start] == 0) Search(start);
    }
    if (loop_count_ == 0) return {};
    loops_.pop_back();
    return std::move(loops_);
  }

 private:
  static constexpr uint32_t kDone = UINT32_MAX;

  struct Visit {
    Index node;
    uint32_t successors_seen;
  };

  // Every switch leads to the hub, and the hub to every target, which keeps the edges linear.
  std::optional<Index> Successor(Index node, uint32_t n) const {
    if (node == hub_) {
      return n < switch_targets_.size() ? std::optional(switch_targets_[n]) : std::nullopt;
    }
    if (const auto next = body_.Next(node); next && n-- == 0) return next;
    const Instruction& instruction = body_.code[node];
    if (n != 0) return std::nullopt;
    if (instruction.is_switch) return hub_;
    if (instruction.is_direct_jump() && !instruction.leaves) return body_.Find(instruction.target);
    return std::nullopt;
  }

  void Discover(Index node) {
    order_[node] = lowest_[node] = ++discovered_;
    open_.push_back(node);
    path_.push_back({node, 0});
  }

  void Search(Index start) {
    Discover(start);
    while (!path_.empty()) {
      const Index node = path_.back().node;
      if (const auto next = Successor(node, path_.back().successors_seen++)) {
        if (*next == node) loops_[node] = ++loop_count_;
        if (order_[*next] == 0) {
          Discover(*next);
        } else {
          lowest_[node] = std::min(lowest_[node], order_[*next]);
        }
        continue;
      }
      path_.pop_back();
      if (!path_.empty()) {
        lowest_[path_.back().node] = std::min(lowest_[path_.back().node], lowest_[node]);
      }
      if (lowest_[node] == order_[node]) CloseComponent(node);
    }
  }

  void CloseComponent(Index root) {
    const uint32_t loop = open_.back() != root ? ++loop_count_ : loops_[root];
    for (bool closed = false; !closed; open_.pop_back()) {
      order_[open_.back()] = kDone;
      loops_[open_.back()] = loop;
      closed = open_.back() == root;
    }
  }

  const Body& body_;
  const Index hub_;
  std::vector<Index> switch_targets_;
  std::vector<uint32_t> order_;
  std::vector<uint32_t> lowest_;
  std::vector<uint32_t> loops_;
  std::vector<Index> open_;
  std::vector<Visit> path_;
  uint32_t discovered_ = 0;
  uint32_t loop_count_ = 0;
};

}  // namespace

void FindLoops(Body& body) {
  const bool may_loop = std::any_of(body.jumps.begin(), body.jumps.end(),
                                    [](const Body::Jump& jump) { return jump.to <= jump.from; }) ||
                        std::any_of(body.code.begin(), body.code.end(),
                                    [](const Instruction& each) { return each.is_switch; });
  if (may_loop) body.loops = LoopFinder(body).Find();
}

}  // namespace bg
