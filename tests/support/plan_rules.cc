#include "tests/support/plan_rules.h"

#include <algorithm>

#include "userspace/plan/selection/selection.h"

namespace bg {
namespace {

std::string_view BrokenSiteRule(const Binary& binary, const ProbePlan& plan, const Site& site) {
  const auto instruction = DecodeInstruction(binary.BytesAt(site.address), site.address);
  if (!instruction || instruction->length != site.length) return "is on no instruction";
  if (instruction->probing == Probing::kNever) return "is not on the allow list";
  if (site.kind != SiteKind::kReturn &&
      (site.kind == SiteKind::kEmulated) != (instruction->probing == Probing::kEmulated)) {
    return "is of the wrong kind";
  }
  if (binary.OffsetOf(site.address) != site.offset) return "has the wrong offset";
  if (site.actions.empty() || !std::is_sorted(site.actions.begin(), site.actions.end())) {
    return "has no actions, or has them out of order";
  }
  const bool names_functions =
      std::all_of(site.actions.begin(), site.actions.end(),
                  [&](const Action& action) { return action.function < plan.functions.size(); });
  return names_functions ? "" : "names a function that is not there";
}

// Probes go in and out function by function, so a site that no function lists would never be armed.
std::string_view BrokenOwnershipRule(const ProbePlan& plan) {
  std::vector<bool> is_owned(plan.sites.size());
  for (const PlannedFunction& function : plan.functions) {
    for (const uint32_t site : function.sites) {
      if (site >= plan.sites.size()) return "a function lists a site that is not there";
      is_owned[site] = true;
    }
    const auto is_missing = [&](uint32_t other) { return other >= plan.functions.size(); };
    if (std::ranges::any_of(function.relies_on, is_missing) ||
        std::ranges::any_of(function.hands_over_to, is_missing))
      return "a function needs one that is not there";
  }
  for (size_t site = 0; site < plan.sites.size(); ++site) {
    const std::vector<Action>& actions = plan.sites[site].actions;
    if (!is_owned[site] && std::ranges::count(actions, ActionKind::kUnwind, &Action::kind) == 0)
      return "a site belongs to no function";
  }
  return "";
}

}  // namespace

Plan PlanEverything(const Binary& binary, const PlanOptions& options) {
  return Planner(binary, SelectFunctions({}, binary, FileRole::kProgram), options).Finish({});
}

std::string BrokenRule(const Binary& binary, const Plan& plan) {
  const ProbePlan& probes = plan.probes;
  const Site* previous = nullptr;
  std::vector<bool> is_entered(probes.functions.size());
  // The sites of a plan that was merged from parts are not in order of address.
  std::vector<Site> sites = probes.sites;
  std::ranges::stable_sort(sites, {}, &Site::address);
  for (const Site& site : sites) {
    std::string_view broken = BrokenSiteRule(binary, probes, site);
    if (previous != nullptr && site.address != previous->address &&
        site.address < previous->address + previous->length) {
      broken = "is inside another's instruction";
    }
    if (!broken.empty()) {
      return "the site at " + std::to_string(site.address) + " " + std::string(broken);
    }
    previous = &site;
    for (const Action& action : site.actions) {
      if (action.kind == ActionKind::kEnter || action.kind == ActionKind::kEnterNext) {
        is_entered[action.function] = true;
      }
    }
  }
  if (plan.origins.size() != probes.functions.size()) return "a function has no origin";
  if (std::find(is_entered.begin(), is_entered.end(), false) != is_entered.end()) {
    return "a function has no entry";
  }
  for (const Plan::Skipped& skipped : plan.skipped) {
    if (skipped.reason.empty()) return "a function is skipped for no reason";
  }
  return std::string(BrokenOwnershipRule(probes));
}

}  // namespace bg
