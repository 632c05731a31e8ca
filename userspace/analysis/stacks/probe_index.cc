#include "userspace/analysis/stacks/probe_index.h"

#include <algorithm>

namespace bg {
namespace {

Duration CalibratedCostOf(const ProbeCosts& costs, const Site& site) {
  if (site.kind == SiteKind::kReturn) return costs.return_probe;
  const Action* entry = site.FirstEntry();
  const Duration read =
      entry != nullptr && entry->depth >= 0 ? costs.return_address_read : Duration();
  return read + (site.kind == SiteKind::kStepped ? costs.stepped
                                                 : costs.emulated - costs.return_address_read);
}

}  // namespace

void ProbeIndex::Add(std::shared_ptr<const ProbeSet> set, CodeMap& code) {
  code_ = &code;
  const ProbePlan& plan = set->plan();
  SetEntry& entry = sets_[set.get()];
  for (uint32_t index = 0; index < plan.functions.size(); ++index) {
    entry.functions.push_back({.planned = &plan.functions[index], .traced = {set.get(), index}});
  }
  sites_.resize(std::max(sites_.size(), set->first_site() + plan.sites.size()));
  for (size_t index = 0; index < plan.sites.size(); ++index) {
    const Site& site = plan.sites[index];
    sites_[set->first_site() + index] = {&site, entry.functions.data(),
                                         SiteCost(CalibratedCostOf(costs_, site))};
  }
  entry.set = std::move(set);
}

void ProbeIndex::Remove(const ProbeSet& set) {
  std::fill_n(sites_.begin() + set.first_site(), set.plan().sites.size(), SiteEntry{});
  sets_.erase(&set);
}

FunctionState* ProbeIndex::StateOf(TracedFunction function) {
  const auto found = sets_.find(function.set);
  return found != sets_.end() ? &found->second.functions[function.index] : nullptr;
}

FunctionState* ProbeIndex::StateOf(const Module& module, Address address) {
  for (auto& [set, entry] : sets_) {
    const auto index = set->plan().FunctionAround(address);
    if (index && set->IsOf(module)) return &entry.functions[*index];
  }
  return nullptr;
}

bool ProbeIndex::IsWatched(Pid pid, Address return_address, bool is_partial) {
  const ReturnPlace& place = Describe(pid, return_address);
  if (!is_partial) return !place.watchers.empty();
  return std::any_of(place.watchers.begin(), place.watchers.end(),
                     [&](const WatchedReturn& watcher) {
                       const FunctionState* state = StateOf({place.watchers_set, watcher.function});
                       return state != nullptr && !state->is_muted;
                     });
}

}  // namespace bg
