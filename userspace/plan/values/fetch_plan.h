// Decides what BPF reads at each site of a plan.
//
// The planner tries to put probes where arguments and results are intact. That it has succeeded is
// checked here, from the code: a site that cannot vouch for a value does not fetch it.
#pragma once

#include <map>
#include <set>

#include "userspace/plan/code/call_graph.h"
#include "userspace/plan/planner.h"

namespace bg {

class FetchPlanner {
 public:
  // `plan` has its own functions, and as yet no sites.
  FetchPlanner(CallGraph& graph, const Plan& plan, const PlanContext& context);

  // Whether a result must be read when the function returns: its own, or that of one which shares
  // its return through a tail call.
  bool NeedsResult(const Plan::Origin& origin, const PlannedFunction& function) const;
  void AddFetches(Plan& plan) const;

 private:
  using Fetches = std::set<Fetch>;

  void SpreadForward(const Symbol& from, const Fetches& fetches);
  void SpreadBackward(const Symbol& from, const Fetches& fetches);
  bool Add(const Symbol& symbol, const Fetches& fetches);
  Fetches ResultsOf(const Plan::Origin& origin, const PlannedFunction& function) const;
  void AddForAction(const Plan& plan, const Action& action, Site& site) const;
  // Whether all the way from `from` to `to` no register changes but the stack pointer.
  bool KeepsValues(Address from, Address to) const;

  CallGraph& graph_;
  std::map<const Symbol*, Fetches> results_;
};

}  // namespace bg
