// When a uretprobe is safe. It replaces a return address with the kernel's trampoline, so nothing
// may read that address, unwind through it or switch away from it while the call lasts.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "userspace/plan/code/call_graph.h"

namespace bg {

enum class ReturnProbes : uint8_t {
  kNever,
  // Only on calls that cannot last. While one is pending for long, closing any uprobe link on the
  // machine may block.
  kWithoutLoops,
  kWherePossible,
};

// Why a process that holds this file must have no uretprobes at all, if it must not: a signal
// handler can run in any function, even a leaf.
std::optional<std::string> ReturnProbeHazard(const Binary& binary);

class ReturnProbeProof {
 public:
  ReturnProbeProof(CallGraph& graph, ReturnProbes policy) : graph_(graph), policy_(policy) {}

  // Whether the function, and all that it can reach, is shown to leave return addresses alone.
  bool Holds(const Symbol& function) { return Height(function, 0).has_value(); }

 private:
  // How deep calls nest from the function down, if it is safe.
  std::optional<int> Height(const Symbol& function, int depth);
  std::optional<int> Examine(const Body& body, int depth);
  bool LeavesReturnAddressAlone(const Body& body) const;

  CallGraph& graph_;
  ReturnProbes policy_;
  std::unordered_map<const Symbol*, std::optional<int>> heights_;
};

}  // namespace bg
