#include "userspace/budget/roster.h"

#include <gtest/gtest.h>

#include <array>

namespace bg {
namespace {

using namespace std::chrono_literals;

TEST(Roster, AProcessThatCanNowBeProbedIsSoonTakenToDoAllItsWorkInSight) {
  const Timestamp start(100s);
  Roster roster(start);
  roster.Add(0, 0);
  roster.SetProcesses(0, {1});
  const auto work = [&](Duration from, Duration to) {
    for (Duration time = from; time < to; time += 1ms)
      roster.AddSample(start + time, 2, std::array<FunctionKey, 1>{0}, true, 1ms);
    return roster.loops().at(0).ReachablePart(start + to);
  };
  EXPECT_EQ(work(0ms, 300ms), 0);
  roster.SetProcesses(0, {1, 2});
  EXPECT_GT(work(300ms, 1200ms), 0.99);
}

TEST(Roster, AWrapperThatNoStackShowsIsTakenToRunIfItsFunctionWasReachedByAPointer) {
  enum : FunctionKey { kDispatch, kGet, kGetAny, kFree, kRelease };
  const Timestamp start(100s);
  Roster roster(start);
  for (FunctionKey key = kDispatch; key <= kRelease; ++key) roster.Add(key, 0);
  roster.Learn(kDispatch, {.callees = {kFree}, .calls_unknown_code = true}, Watch::kMuted);
  roster.Learn(kGet, {.callees = {kGetAny}, .has_unknown_callers = true}, Watch::kMuted);
  roster.Learn(kRelease, {.callees = {kFree}, .has_unknown_callers = true}, Watch::kMuted);
  roster.AddSample(start, 1, std::array<FunctionKey, 2>{kDispatch, kGetAny}, true, 1ms);
  roster.AddSample(start, 1, std::array<FunctionKey, 2>{kDispatch, kFree}, true, 1ms);
  EXPECT_EQ(roster[kGet].liveness, Liveness::kOnStack);
  EXPECT_EQ(roster[kRelease].liveness, Liveness::kUnknown);
}

}  // namespace
}  // namespace bg
