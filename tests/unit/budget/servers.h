// The targets that several tests of the policy share, and what they expect of counts.
#pragma once

#include <gtest/gtest.h>

#include <array>

#include "tests/unit/budget/simulation.h"

namespace bg {

inline constexpr double kFlatOut = SimulatedLoop::kSaturated;
// Those of a server's functions that run in most requests.
inline constexpr std::array kMainFunctions = {"handle", "parse",   "token", "execute",
                                              "lookup", "compare", "reply"};

// A request takes about 20 times `unit`, and makes 22 calls.
inline Target Server(double rate, Duration unit = std::chrono::microseconds(1)) {
  Target target;
  const FunctionKey main = target.AddLoop("main", rate);
  const FunctionKey handle = target.Add({"handle", main, 1, 2 * unit});
  const FunctionKey parse = target.Add({"parse", handle, 1, 2 * unit});
  target.Add({"token", parse, 8, unit / 4});
  const FunctionKey execute = target.Add({"execute", handle, 1, 3 * unit});
  const FunctionKey lookup = target.Add({"lookup", execute, 2, 2 * unit});
  target.Add({"compare", lookup, 4, unit / 4, true});
  target.Add({"reply", handle, 1, 5 * unit});
  target.Add({"log", handle, 0.001, 10 * unit, true});
  target.Add({"fail", handle, 0, unit});
  return target;
}

template <typename Names = decltype(kMainFunctions)>
void ExpectCountsWithin(const Simulation& run, double error, const Names& names = kMainFunctions) {
  for (const char* name : names)
    EXPECT_NEAR(run.FiguresOf(name).error(), 0, error) << name << ": " << run.FiguresOf(name);
}

inline double Throughput(const Simulation& run) {
  return run.world().totals().requests / run.world().totals().unprobed_requests;
}

}  // namespace bg
