#include "userspace/model/comparison.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

#include "userspace/model/figure_text.h"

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

// Tells how the runs were made comparable, or that they may not be. Empty if there is no need.
std::string BasisCaveat(const Comparison& comparison) {
  const Basis& basis = comparison.basis;
  if (basis.kind == Basis::Kind::kPerCall) {
    return fmt::format("Each run is divided by its calls of {}: {} before, {} after.",
                       basis.function, DescribeCalls(basis.before.calls),
                       DescribeCalls(basis.after.calls));
  }
  const std::string lengths =
      fmt::format("The runs lasted {} and {}", FormatDuration(basis.before.length),
                  FormatDuration(basis.after.length));
  if (basis.is_scaled())
    return lengths + ", and are compared per second; --totals compares totals.";
  if (!basis.lengths_differ()) return "";
  Basis by_rate = basis;
  by_rate.kind = Basis::Kind::kPerSecond;
  const ScaledFigure rate(comparison.paths[0], &Amounts::total, by_rate);
  return fmt::format(
      "{}. Unless they did the same work, pass --per-second{} or --per-call FUNC.", lengths,
      rate.before > 0 ? fmt::format(" ({:+.1f}%)", 100 * rate.gain() / rate.before) : "");
}

}  // namespace

double Basis::Divisor(const Side& side) const {
  if (kind == Kind::kPerSecond) return std::chrono::duration<double>(side.length).count();
  return kind == Kind::kPerCall ? static_cast<double>(side.calls.calls) : 1;
}

bool Basis::lengths_differ() const {
  const auto [shorter, longer] = std::minmax(before.length, after.length);
  return shorter > Duration::zero() && longer - shorter > shorter / 100;
}

std::string Basis::Phrase() const {
  if (kind == Kind::kPerCall) return "per call of " + function;
  return kind == Kind::kPerSecond ? "per second" : "";
}

std::string Basis::LengthClause() const {
  if (is_scaled() || !lengths_differ()) return "";
  const double ratio = std::chrono::duration<double>(after.length) / before.length;
  if (ratio >= 2) return fmt::format(", in a run {:.1f} times as long", ratio);
  return fmt::format(", in a run {:.1f}% {}", 100 * std::abs(ratio - 1),
                     ratio > 1 ? "longer" : "shorter");
}

ScaledFigure::ScaledFigure(const Change& change, uint64_t Amounts::*figure, const Basis& basis)
    : before(static_cast<double>(change.before.*figure) / basis.Divisor(basis.before)),
      after(static_cast<double>(change.after.*figure) / basis.Divisor(basis.after)) {}

double ScaledFigure::gain() const {
  constexpr double kRounding = 1e-15;
  return std::abs(after - before) <= before * kRounding ? 0 : after - before;
}

std::optional<std::string> FormatSmallRate(double rate) {
  if (rate <= 0 || rate >= 100) return std::nullopt;
  const int decimals = 2 - static_cast<int>(std::floor(std::log10(rate)));
  std::string text = fmt::format("{:.{}f}", rate, decimals);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

uint64_t RoundedRate(double rate) {
  constexpr double kLargest = 9e18;  // It must fit a Duration, however short the run.
  return static_cast<uint64_t>(std::llround(std::min(rate, kLargest)));
}

Result<Comparison> Compare(const Profile& before, const Profile& after,
                           std::optional<Weight> weight, const Basis& basis) {
  Comparison comparison;
  comparison.basis = basis;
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
  if (std::string caveat = BasisCaveat(comparison); !caveat.empty())
    comparison.caveats.push_back(std::move(caveat));
  return comparison;
}

}  // namespace bg
