// Two profiles side by side. Functions are matched by name, since addresses change between builds.
#pragma once

#include <string>
#include <vector>

#include "userspace/base/result.h"
#include "userspace/model/profile.h"

namespace bg {

// One side of a change. `total` and `self` are in the comparison's unit.
struct Amounts {
  uint64_t calls = 0;
  uint64_t total = 0;
  uint64_t self = 0;
};

struct Change {
  FunctionId function = 0;  // In the comparison's own catalog.
  Amounts before;
  Amounts after;
  bool estimated = false;  // On either side.
};

struct PathChange : Change {
  NodeId parent = 0;
  std::vector<NodeId> children;
};

// What each side's amounts are divided by before they are compared.
struct Basis {
  enum class Kind : uint8_t { kTotals, kPerSecond, kPerCall };

  struct Side {
    Duration length{};  // Of the run. Above zero for kPerSecond.
    Measures calls;     // Of `function`. Above zero for kPerCall.
  };

  Kind kind = Kind::kTotals;
  std::string function;  // For kPerCall. Printable.
  Side before;
  Side after;

  double Divisor(const Side& side) const;
  bool is_scaled() const { return kind != Kind::kTotals; }
  bool is_estimated() const { return before.calls.estimated || after.calls.estimated; }
  // Whether both lengths are known, and more than 1% apart.
  bool lengths_differ() const;
  // "per second", "per call of f", or nothing for totals.
  std::string Phrase() const;
  // For totals of runs whose lengths differ: ", in a run 3.0 times as long". Otherwise nothing.
  std::string LengthClause() const;
};

// A figure of a change, with each side divided as a basis says.
struct ScaledFigure {
  ScaledFigure(const Change& change, uint64_t Amounts::*figure, const Basis& basis);

  // Zero if the sides differ only by the rounding of the division.
  double gain() const;

  double before;
  double after;
};

// A rate is written as a whole number, unless it is small. Then it has three digits: "0.333".
std::optional<std::string> FormatSmallRate(double rate);
uint64_t RoundedRate(double rate);

struct Comparison {
  Weight weight = Weight::kTime;
  Basis basis;  // The amounts below are as recorded, and not divided.
  Catalog catalog;
  std::vector<Change> functions;     // By id. A total counts recursion once.
  std::vector<PathChange> paths;     // The root is first, and a parent comes before its children.
  std::vector<std::string> caveats;  // Those of both sides, and then any on the basis.

  // Samples are compared as the time that they stand for, as the two rates may differ.
  Weight unit() const { return weight == Weight::kCalls ? Weight::kCalls : Weight::kTime; }
};

// With no weight given, it is time if both profiles hold calls, and otherwise samples. It is an
// error if either has nothing of that weight.
Result<Comparison> Compare(const Profile& before, const Profile& after,
                           std::optional<Weight> weight, const Basis& basis = {});

}  // namespace bg
