// A call tree cut down to what a flame graph can show, in the order in which it is drawn.
#pragma once

#include <string>
#include <vector>

#include "exporters/symbol_table.h"
#include "userspace/model/comparison.h"
#include "userspace/model/profile.h"

namespace bg {

struct FlameFrame {
  uint32_t symbol = SymbolTable::kAll;
  uint32_t depth = 0;
  uint64_t offset = 0;  // Of its left edge, in the unit of `value`.
  uint64_t value = 0;   // Here and below.
  uint64_t self = 0;
  std::string calls;  // As a phrase; empty if there is nothing to say.
  uint64_t lost_events = 0;
  bool estimated = false;
  std::string style;  // A class of flame.css.
  // In a differential graph, what `value` and `self` were before. Where rates are compared, it is
  // what they would have been in a run of the later one's size.
  double value_before = 0;
  double self_before = 0;
};

struct FlameTree {
  Weight unit = Weight::kTime;
  bool differential = false;
  // Where rates are compared: "per second", and what a value is divided by to give its rate.
  std::string per;
  double divisor = 1;
  Duration step{};  // Of the times that are estimates.
  // Each frame comes before those above it, and siblings are in the order of their names.
  std::vector<FlameFrame> frames;
  std::vector<std::string> notes;  // What was left out of the picture.
};

FlameTree MakeFlameTree(const Profile& profile, Weight weight, SymbolTable& symbols);
// Widths are those after the change, and colours tell how each path's own share changed.
FlameTree MakeFlameTree(const Comparison& comparison, SymbolTable& symbols);

// The FlameData of flame.js.
std::string FlameJson(const FlameTree& tree);

// As --weight spells it.
std::string_view WeightName(Weight weight);
// "12 calls", "1.500 ms", "40 samples".
std::string FormatWeight(uint64_t value, Weight unit);
// The same with the mark and the digits of an estimate: "~105,000 calls", "~1.50 ms".
std::string FormatEstimatedWeight(uint64_t value, Weight unit, Duration step);
// FormatWeight for what need not be whole: "0.25 calls".
std::string FormatAmount(double amount, Weight unit);
// A value of the tree as its rate, if it has rates, and otherwise as FormatWeight has it.
std::string FormatRate(double value, const FlameTree& tree);
// For a picture of counts: a sentence on the paths that it lacks, or nothing if it lacks none.
std::optional<std::string> UncountedPathsNote(const Profile& profile);

}  // namespace bg
