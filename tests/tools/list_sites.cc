// list_sites FILE
// Plans every function of a file, and prints the address of each site: those for unwinding too,
// which `bpftrace-graph list` leaves out. It does so under each set of options that moves them.
#include <fmt/core.h>

#include <set>

#include "userspace/plan/process_plan.h"

int main(int argc, char** argv) {
  BG_CHECK(argc == 2);
  const auto binary = bg::Binary::Open(argv[1]);
  BG_CHECK(binary.has_value());
  const bg::Selection everything{.included = {bg::ProbePattern::Parse(".").value()}};
  const bg::MappedFile file{*binary};
  std::set<bg::Address> sites;
  for (const bg::PlanOptions& options :
       {bg::PlanOptions{.return_probes = bg::ReturnProbes::kWherePossible},
        bg::PlanOptions{.rules = {.may_probe_calls = false}, .share_probes = false}}) {
    const std::vector<bg::FilePlan> plans = bg::PlanFiles({&file, 1}, {}, everything, options);
    const bg::Plan& plan = plans.front().plan;
    fmt::print("# {} planned, {} skipped\n", plan.origins.size(), plan.skipped.size());
    for (const bg::Site& site : plan.probes.sites) sites.insert(site.address);
  }
  for (const bg::Address site : sites) fmt::print("{:x}\n", site);
}
