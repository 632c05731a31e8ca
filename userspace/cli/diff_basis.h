// Whether `diff` compares totals, rates or the cost of a call, and what it divides each run by.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "userspace/cli/input_options.h"
#include "userspace/model/comparison.h"

namespace bg {

// One of the two recordings, after the filters.
struct ComparedRun {
  Profile profile;
  // Of the part that `profile` holds: a time range or a flight recorder makes it less than the run.
  Duration length{};
};

Result<ComparedRun> ReadComparedRun(InputOptions input, Catalog& catalog);

class BasisOptions {
 public:
  void Declare(Options& options);
  Status Check() const;

  // The pattern of --per-call, if that was given.
  const std::vector<NamePattern>& patterns() const { return per_call_; }

  // With no option it is totals, since a program that takes longer over the same work is slower.
  // Only runs that different values of --duration have ended are compared per second.
  Result<Basis> Choose(const ComparedRun& before, const ComparedRun& after) const;

 private:
  bool totals_ = false;
  bool per_second_ = false;
  std::vector<NamePattern> per_call_;
};

}  // namespace bg
