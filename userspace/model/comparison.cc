#include "userspace/model/comparison.h"

#include <fmt/core.h>

#include <map>
#include <set>
#include <unordered_map>

namespace bg {
namespace {

std::set<std::string> ModuleNames(const Catalog& catalog) {
  std::set<std::string> names;
  for (ModuleId id = 0; id < catalog.module_count(); ++id) names.insert(catalog.module(id).name);
  return names;
}

class ProfileMerger {
 public:
  ProfileMerger(const Profile& before, const Profile& after, Comparison& comparison)
      : comparison_(comparison) {
    const std::set<std::string> earlier = ModuleNames(*before.catalog);
    for (const std::string& name : ModuleNames(*after.catalog)) {
      if (earlier.contains(name)) shared_modules_.insert(name);
    }
    comparison_.paths.emplace_back();
  }

  void Add(const Profile& profile, Amounts Change::*side) {
    const Weight weight = comparison_.weight;
    const uint64_t scale = weight == Weight::kSamples ? profile.run.sample_period.count() : 1;
    std::unordered_map<FunctionId, FunctionId> functions;
    std::vector<NodeId> merged(profile.nodes.size(), Profile::kRoot);
    for (NodeId id = 1; id < profile.nodes.size(); ++id) {
      const Node& node = profile.nodes[id];
      const auto [function, is_new] = functions.try_emplace(node.function);
      if (is_new) function->second = Match(profile, profile.function(node.function));
      merged[id] = PathBelow(merged[node.parent], function->second);
      PathChange& path = comparison_.paths[merged[id]];
      (path.*side).self += SelfValue(node.measures, weight) * scale;
      if (weight == Weight::kSamples) continue;
      (path.*side).calls += node.measures.calls;
      path.estimated |=
          weight == Weight::kTime ? node.measures.self_estimated : node.measures.estimated;
    }
    if (weight != Weight::kSamples && profile.run.samples_muted_functions)
      NoteUnplacedCalls(profile, side);
  }

  // To be called once the functions' figures have been summed from their paths.
  void AddUnplacedCalls() {
    for (const auto& [function, side, calls] : unplaced_) {
      Change& change = comparison_.functions[function];
      change.function = function;
      change.estimated = true;
      Amounts& amounts = change.*side;
      amounts.calls += calls;
      if (comparison_.weight != Weight::kCalls) continue;
      amounts.self += calls;
      amounts.total += calls;
    }
  }

 private:
  // The estimated calls of a function that too few call samples kept from being put on any path.
  struct UnplacedCalls {
    FunctionId function = 0;
    Amounts Change::*side = nullptr;
    uint64_t calls = 0;
  };

  void NoteUnplacedCalls(const Profile& profile, Amounts Change::*side) {
    std::unordered_map<FunctionId, uint64_t> on_paths;
    for (const Node& node : profile.nodes) on_paths[node.function] += node.measures.calls;
    for (const FunctionProfile& row : profile.functions) {
      const uint64_t placed = on_paths[row.function];
      if (!row.measures.estimated || row.measures.calls <= placed) continue;
      unplaced_.push_back(
          {Match(profile, profile.function(row.function)), side, row.measures.calls - placed});
    }
  }

  // Two builds are often named differently, so a module counts only if both sides have its name.
  FunctionId Match(const Profile& profile, const Function& function) {
    const std::string& module = profile.catalog->module(function.module).name;
    const auto [entry, is_new] = functions_.try_emplace(
        {function.name, function.kind, shared_modules_.contains(module) ? module : ""});
    if (is_new) {
      Catalog& catalog = comparison_.catalog;
      entry->second = catalog.Intern(Function{.name = function.name,
                                              .module = catalog.Intern(Module{.name = module}),
                                              .kind = function.kind});
    }
    return entry->second;
  }

  NodeId PathBelow(NodeId parent, FunctionId function) {
    std::vector<PathChange>& paths = comparison_.paths;
    const auto [entry, is_new] =
        paths_.try_emplace(uint64_t{parent} << 32 | function, paths.size());
    if (is_new) {
      paths.push_back({{.function = function}, parent, {}});
      paths[parent].children.push_back(entry->second);
    }
    return entry->second;
  }

  Comparison& comparison_;
  std::set<std::string> shared_modules_;
  std::map<std::tuple<std::string, FunctionKind, std::string>, FunctionId> functions_;
  std::unordered_map<uint64_t, NodeId> paths_;
  std::vector<UnplacedCalls> unplaced_;
};

void SumPathTotals(std::vector<PathChange>& paths, Amounts Change::*side) {
  for (size_t id = paths.size(); id-- > 0;) {
    Amounts& amounts = paths[id].*side;
    amounts.total += amounts.self;
    if (id > 0) (paths[paths[id].parent].*side).total += amounts.total;
  }
}

// The profiles' own figures cannot be added up, since overloads that call each other are one
// function here.
std::vector<Change> SumFunctionChanges(const Comparison& comparison) {
  std::vector<Change> functions(comparison.catalog.function_count());
  std::vector<uint32_t> on_stack(functions.size());
  const auto enter = [&](NodeId id) {
    if (id == Profile::kRoot) return;
    const PathChange& path = comparison.paths[id];
    Change& function = functions[path.function];
    function.function = path.function;
    function.estimated |= path.estimated;
    const bool is_outermost = on_stack[path.function]++ == 0;
    for (const auto side : {&Change::before, &Change::after}) {
      (function.*side).calls += (path.*side).calls;
      (function.*side).self += (path.*side).self;
      if (is_outermost) (function.*side).total += (path.*side).total;
    }
  };
  WalkTree(comparison.paths, Profile::kRoot, enter, [&](NodeId id) {
    if (id != Profile::kRoot) --on_stack[comparison.paths[id].function];
  });
  return functions;
}

}  // namespace

Result<Comparison> Compare(const Profile& before, const Profile& after,
                           std::optional<Weight> weight) {
  Comparison comparison;
  const bool sampled_only =
      (!before.has_calls() && before.has_samples()) || (!after.has_calls() && after.has_samples());
  comparison.weight = weight.value_or(sampled_only ? Weight::kSamples : Weight::kTime);
  const bool by_samples = comparison.weight == Weight::kSamples;
  for (const auto& [profile, name] : {std::pair(&before, "before"), std::pair(&after, "after")}) {
    if (!(by_samples ? profile->has_samples() : profile->has_calls())) {
      return Fail(
          fmt::format("the recording from {} holds no {}", name, by_samples ? "samples" : "calls"),
          "compare two recordings from `record`, or two from `profile`; `info` tells "
          "what each holds");
    }
    for (const std::string& caveat : Caveats(*profile)) {
      comparison.caveats.push_back(fmt::format("{}: {}", name, caveat));
    }
  }

  ProfileMerger merger(before, after, comparison);
  merger.Add(after, &Change::after);
  merger.Add(before, &Change::before);
  SumPathTotals(comparison.paths, &Change::before);
  SumPathTotals(comparison.paths, &Change::after);
  comparison.functions = SumFunctionChanges(comparison);
  merger.AddUnplacedCalls();
  return comparison;
}

}  // namespace bg
