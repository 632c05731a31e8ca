// Finds the meaning of a site id, and keeps what changes about each traced function.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "userspace/analysis/stacks/site_cost.h"
#include "userspace/model/hit.h"

namespace bg {

struct FunctionState {
  static constexpr FunctionId kUnnamed = ~FunctionId{0};

  const PlannedFunction* planned = nullptr;
  TracedFunction traced;
  FunctionId id = kUnnamed;
  bool is_muted = false;
};

class ProbeIndex {
 public:
  struct SiteEntry {
    const Site* site = nullptr;
    FunctionState* functions = nullptr;  // Those that the site's actions number.
    SiteCost cost;
  };

  ProbeIndex(Catalog& catalog, const ProbeCosts& costs) : catalog_(catalog), costs_(costs) {}

  void Add(std::shared_ptr<const ProbeSet> set, CodeMap& code);
  void Remove(const ProbeSet& set);

  // Null if its set has been removed.
  SiteEntry* Find(SiteId id) {
    return id < sites_.size() && sites_[id].site != nullptr ? &sites_[id] : nullptr;
  }
  FunctionState* StateOf(TracedFunction function);
  // By an address in the module's own terms. Null if nothing there is traced.
  FunctionState* StateOf(const Module& module, Address address);
  FunctionId IdOf(FunctionState& function) {
    if (function.id == FunctionState::kUnnamed) {
      function.id = function.traced.set->Intern(function.traced.index, catalog_);
    }
    return function.id;
  }

  const ReturnPlace& Describe(Pid pid, Address return_address) {
    return code_->Describe(pid, return_address);
  }
  CodeMap& code() const { return *code_; }
  // Whether a hit is sure to follow a return to this address at once.
  bool IsWatched(Pid pid, Address return_address, bool is_partial);

 private:
  struct SetEntry {
    std::shared_ptr<const ProbeSet> set;
    std::vector<FunctionState> functions;
  };

  Catalog& catalog_;
  const ProbeCosts costs_;
  CodeMap* code_ = nullptr;
  std::map<const ProbeSet*, SetEntry> sets_;
  std::vector<SiteEntry> sites_;
};

}  // namespace bg
