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

}  // namespace

Plan PlanEverything(const Binary& binary, const PlanOptions& options) {
  return Planner(binary, SelectFunctions({}, binary, FileRole::kProgram), options).Finish({});
}

std::string BrokenRule(const Binary& binary, const Plan& plan) {
  const ProbePlan& probes = plan.probes;
  const Site* previous = nullptr;
  std::vector<bool> is_entered(probes.functions.size());
  for (const Site& site : probes.sites) {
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
  return {};
}

}  // namespace bg
