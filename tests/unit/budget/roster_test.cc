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

}  // namespace
}  // namespace bg
