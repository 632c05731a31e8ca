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
  Coverage coverage = Coverage::kAll;
  // When it was first muted and last armed, until it is named and those can be told.
  std::optional<Timestamp> muted_at;
  Timestamp armed_at;

  bool is_muted() const { return coverage == Coverage::kNone; }
  bool is_armed() const { return coverage == Coverage::kAll; }
};

class ProbeIndex {
 public:
  struct SiteEntry {
    const Site* site = nullptr;
    FunctionState* functions = nullptr;  // Those that the site's actions number.
    SiteCost cost;
    const ProbeSet* set = nullptr;
  };

  // `sink` hears of each function that is muted, once that has a name.
  ProbeIndex(Catalog& catalog, const Run& run, EventSink& sink)
      : catalog_(catalog), costs_(run.costs), start_(run.start), sink_(sink) {}

  void Add(std::shared_ptr<const ProbeSet> set, CodeMap& code, Coverage coverage);
  void Extend(const ProbeSet& set) { Index(sets_.at(&set), Coverage::kNone); }
  void Remove(const ProbeSet& set);
  void SetCoverage(FunctionState& function, Coverage coverage, Timestamp time);
  // For a function that never has probes.
  void MuteForGood(FunctionId function) { Tell(function, true, start_); }

  // Null if its set has been removed.
  SiteEntry* Find(SiteId id) {
    return id < sites_.size() && sites_[id].site != nullptr ? &sites_[id] : nullptr;
  }
  FunctionState* StateOf(TracedFunction function);
  // By an address in the module's own terms. Null if nothing there is selected.
  FunctionState* StateOf(const Module& module, Address address);
  bool HasModule(const Module& module) const;
  // Raised whenever those two may come to give another answer.
  uint64_t version() const { return version_; }

  FunctionId IdOf(FunctionState& function) {
    if (function.id == FunctionState::kUnnamed) Name(function);
    return function.id;
  }
  const ReturnPlace& Describe(Pid pid, Address return_address) {
    return code_->Describe(pid, return_address);
  }
  CodeMap& code() const { return *code_; }
  // Whether a hit is sure to follow a return to this address at once.
  bool IsWatched(Pid pid, Address return_address);

 private:
  struct SetEntry {
    std::shared_ptr<const ProbeSet> set;
    std::vector<FunctionState> functions;  // It never outgrows its capacity, so pointers last.
    std::map<uint32_t, FunctionState> unplanned;
  };

  void Index(SetEntry& entry, Coverage coverage);
  void Name(FunctionState& function);
  void Tell(FunctionId function, bool is_muted, Timestamp time);

  Catalog& catalog_;
  const ProbeCosts costs_;
  const Timestamp start_;
  EventSink& sink_;
  CodeMap* code_ = nullptr;
  std::map<const ProbeSet*, SetEntry> sets_;
  std::vector<SiteEntry> sites_;
  std::vector<bool> is_told_muted_;  // By id.
  uint64_t version_ = 0;
};

}  // namespace bg
