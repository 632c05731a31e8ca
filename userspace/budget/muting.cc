#include "userspace/budget/muting.h"

#include <algorithm>

namespace bg {

MutedSet::MutedSet(const ProbePlan& plan, const std::vector<uint32_t>& pinned)
    : plan_(plan),
      dependents_(plan.functions.size()),
      muted_functions_(plan.functions.size()),
      muted_sites_(plan.sites.size()),
      pinned_sites_(plan.sites.size()) {
  for (uint32_t id = 0; id < plan.functions.size(); ++id) {
    for (const uint32_t other : plan.functions[id].relies_on) dependents_[other].push_back(id);
  }
  std::vector<bool> seen(plan.functions.size());
  for (std::vector<uint32_t> pending = pinned; !pending.empty();) {
    const uint32_t id = pending.back();
    pending.pop_back();
    if (seen[id]) continue;
    seen[id] = true;
    const PlannedFunction& function = plan.functions[id];
    for (const uint32_t site : function.sites) pinned_sites_[site] = true;
    pending.insert(pending.end(), function.relies_on.begin(), function.relies_on.end());
    pending.insert(pending.end(), function.hands_over_to.begin(), function.hands_over_to.end());
  }
}

void MutedSet::Mute(uint32_t site, Change& change) {
  if (pinned_sites_[site] || muted_sites_[site]) return;
  std::vector<uint32_t> pending;
  for (const Action& action : plan_.sites[site].actions) {
    if (action.kind != ActionKind::kUnwind) pending.push_back(action.function);
  }
  while (!pending.empty()) {
    const uint32_t id = pending.back();
    pending.pop_back();
    if (muted_functions_[id]) continue;
    muted_functions_[id] = true;
    change.functions.push_back(id);
    for (const uint32_t own : plan_.functions[id].sites) MuteSiteIfUnneeded(own, change);
    pending.insert(pending.end(), dependents_[id].begin(), dependents_[id].end());
  }
  MuteSiteIfUnneeded(site, change);
}

void MutedSet::MuteSiteIfUnneeded(uint32_t site, Change& change) {
  const std::vector<Action>& actions = plan_.sites[site].actions;
  const bool is_needed = std::any_of(actions.begin(), actions.end(), [&](const Action& action) {
    return action.kind != ActionKind::kUnwind && !muted_functions_[action.function];
  });
  if (is_needed || muted_sites_[site]) return;
  muted_sites_[site] = true;
  change.sites.push_back(site);
}

}  // namespace bg
