#include "exporters/flame_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "exporters/escape.h"
#include "userspace/model/figure_text.h"

namespace bg {
namespace {

constexpr size_t kMostFlameFrames = 40'000;
constexpr uint32_t kDeepestFlameFrame = 256;
constexpr int kChangeSteps = 5;

// The value that a path must exceed for no more than kMostFlameFrames to do so. A path is worth at
// least as much as any below it, so those that remain form a tree.
uint64_t NarrowestLeftOut(std::vector<uint64_t> values) {
  if (values.size() <= kMostFlameFrames) return 0;
  const auto cut = values.begin() + kMostFlameFrames;
  std::nth_element(values.begin(), cut, values.end(), std::greater());
  return *cut;
}

// Each path's `self`, plus that of all paths below it.
template <typename Path, typename Self>
std::vector<uint64_t> InclusiveValues(const std::vector<Path>& paths, Self self) {
  std::vector<uint64_t> values(paths.size());
  for (size_t id = paths.size(); id-- > 0;) {
    values[id] += self(paths[id]);
    if (id > 0) values[paths[id].parent] += values[id];
  }
  return values;
}

// `fill` adds to a frame what only its kind of path knows.
template <typename Path, typename Fill>
void LayOutFlames(const std::vector<Path>& paths, const std::vector<uint64_t>& values,
                  SymbolTable& symbols, FlameTree& tree, Fill fill) {
  if (paths.empty() || values[0] == 0) return;
  std::vector<uint32_t> depths(paths.size());
  std::vector<uint64_t> shallow_values = {values[0]};
  for (size_t id = 1; id < paths.size(); ++id) {
    depths[id] = depths[paths[id].parent] + 1;
    if (depths[id] <= kDeepestFlameFrame) shallow_values.push_back(values[id]);
  }
  const uint64_t threshold = NarrowestLeftOut(std::move(shallow_values));

  struct Placed {
    NodeId id;
    uint32_t symbol;
    uint64_t offset;
  };
  bool too_deep = false;
  for (std::vector<Placed> pending = {{0, SymbolTable::kAll, 0}}; !pending.empty();) {
    const Placed placed = pending.back();
    pending.pop_back();
    FlameFrame& frame = tree.frames.emplace_back(FlameFrame{.symbol = placed.symbol,
                                                            .depth = depths[placed.id],
                                                            .offset = placed.offset,
                                                            .value = values[placed.id],
                                                            .style = symbols[placed.symbol].style});
    fill(placed.id, frame);

    std::vector<Placed> children;
    for (const NodeId child : paths[placed.id].children) {
      if (values[child] <= threshold) continue;
      if (frame.depth == kDeepestFlameFrame) {
        too_deep = true;
      } else {
        children.push_back({child, symbols.NumberOf(paths[child].function), 0});
      }
    }
    std::ranges::stable_sort(children, [&](const Placed& left, const Placed& right) {
      return symbols[left.symbol].name < symbols[right.symbol].name;
    });
    uint64_t offset = placed.offset;
    for (Placed& child : children) child.offset = std::exchange(offset, offset + values[child.id]);
    pending.insert(pending.end(), children.rbegin(), children.rend());
  }

  if (threshold > 0) {
    tree.notes.push_back(fmt::format("The flame graph leaves out paths of {} or less.",
                                     FormatRate(static_cast<double>(threshold), tree)));
  }
  if (too_deep) {
    tree.notes.push_back(
        fmt::format("The flame graph leaves out frames more than {} deep.", kDeepestFlameFrame));
  }
}

double SelfChange(const FlameFrame& frame) {
  return static_cast<double>(frame.self) - frame.self_before;
}

// A change of under 2% of the whole never gets the strongest colour, so that two runs that differ
// only by noise look alike.
void ColourByChange(std::vector<FlameFrame>& frames) {
  double largest = frames.empty() ? 0 : static_cast<double>(frames[0].value) / 50;
  for (const FlameFrame& frame : frames) largest = std::max(largest, std::abs(SelfChange(frame)));
  for (FlameFrame& frame : frames) {
    const double change = SelfChange(frame);
    const long step = std::lround(std::abs(change) / largest * kChangeSteps);
    frame.style = step == 0 ? "same" : fmt::format("{}{}", change > 0 ? "more" : "less", step);
  }
}

}  // namespace

FlameTree MakeFlameTree(const Profile& profile, Weight weight, SymbolTable& symbols) {
  FlameTree tree{.unit = weight, .step = EstimateStep(profile.run)};
  const auto self = [weight](const Node& node) { return SelfValue(node.measures, weight); };
  const auto fill = [&](NodeId id, FlameFrame& frame) {
    const Node& node = profile.nodes[id];
    frame.self = self(node);
    const bool adds_to_value =
        weight == Weight::kTime || (weight == Weight::kCalls && node.measures.estimated);
    if (adds_to_value && HasCount(node.measures)) frame.calls = DescribeCalls(node.measures);
    frame.lost_events = node.lost_events;
    frame.estimated = weight == Weight::kTime ? node.measures.total_estimated
                                              : weight == Weight::kCalls && node.measures.estimated;
  };
  LayOutFlames(profile.nodes, InclusiveValues(profile.nodes, self), symbols, tree, fill);
  if (const auto note = UncountedPathsNote(profile); note && weight == Weight::kCalls) {
    tree.notes.push_back(*note);
  }
  return tree;
}

FlameTree MakeFlameTree(const Comparison& comparison, SymbolTable& symbols) {
  const Basis& basis = comparison.basis;
  FlameTree tree{.unit = comparison.unit(),
                 .differential = true,
                 .per = basis.Phrase(),
                 .divisor = basis.Divisor(basis.after)};
  const auto resized = [&](uint64_t before) {
    return static_cast<double>(before) * tree.divisor / basis.Divisor(basis.before);
  };
  const auto fill = [&](NodeId id, FlameFrame& frame) {
    const PathChange& path = comparison.paths[id];
    frame.self = path.after.self;
    if (path.after.calls > 0) {
      frame.calls = DescribeCalls({.calls = path.after.calls, .estimated = path.estimated});
      if (basis.is_scaled()) frame.calls += " in the later run";
    }
    frame.estimated = path.estimated || basis.is_estimated();
    frame.value_before = resized(path.before.total);
    frame.self_before = resized(path.before.self);
  };
  std::vector<uint64_t> values;
  uint64_t gone = 0;
  for (const PathChange& path : comparison.paths) {
    values.push_back(path.after.total);
    if (path.after.total == 0) gone += path.before.self;
  }
  LayOutFlames(comparison.paths, values, symbols, tree, fill);
  ColourByChange(tree.frames);
  if (gone > 0) {
    tree.notes.push_back(fmt::format("Paths that are gone have no width here; they were worth {}.",
                                     FormatRate(resized(gone), tree)));
  }
  return tree;
}

std::string FlameJson(const FlameTree& tree) {
  const std::string frames = JsonArray(tree.frames, [&](const FlameFrame& frame) {
    const std::string before =
        tree.differential ? fmt::format(",{},{}", frame.value_before, frame.self_before) : "";
    return fmt::format("[{},{},{},{},{},{},{},{:d},\"{}\"{}]", frame.symbol, frame.depth,
                       frame.offset, frame.value, frame.self, JsonString(frame.calls),
                       frame.lost_events, frame.estimated, frame.style, before);
  });
  return fmt::format(R"({{"unit":"{}","divisor":{},"per":{},"frames":{}}})", WeightName(tree.unit),
                     tree.divisor, JsonString(tree.per), frames);
}

std::string_view WeightName(Weight weight) {
  if (weight == Weight::kTime) return "time";
  return weight == Weight::kCalls ? "calls" : "samples";
}

std::string FormatWeight(uint64_t value, Weight unit) {
  if (unit == Weight::kTime) return FormatDuration(Duration(value));
  return CountOf(value, unit == Weight::kCalls ? "call" : "sample");
}

std::string FormatEstimatedWeight(uint64_t value, Weight unit, Duration step) {
  if (unit == Weight::kTime) return FormatEstimate(Duration(value), step);
  if (unit == Weight::kSamples) return FormatWeight(value, unit);
  return DescribeCalls({.calls = value, .estimated = true});
}

std::string FormatAmount(double amount, Weight unit) {
  const std::optional<std::string> small = FormatSmallRate(amount);
  if (!small || amount == std::floor(amount)) return FormatWeight(RoundedRate(amount), unit);
  return *small + (unit == Weight::kTime ? " ns" : " calls");
}

std::string FormatRate(double value, const FlameTree& tree) {
  return FormatAmount(value / tree.divisor, tree.unit) + (tree.per.empty() ? "" : " " + tree.per);
}

std::optional<std::string> UncountedPathsNote(const Profile& profile) {
  const auto paths = std::ranges::count_if(
      profile.nodes, [](const Node& node) { return node.measures.calls_unknown; });
  if (paths == 0) return std::nullopt;
  return fmt::format("The calls on {} were not all counted, and weigh too little or nothing here.",
                     CountOf(paths, "path"));
}

}  // namespace bg
