#include "userspace/budget/work_clock.h"

#include <gtest/gtest.h>

namespace bg {
namespace {

using namespace std::chrono_literals;

double WorkBetween(const WorkClock& clock, Duration from, Duration to) {
  return clock.At(Timestamp(to)).work - clock.At(Timestamp(from)).work;
}

// Counts for a millisecond in every hundred, for a second, under a probe that takes 1 us.
WorkClock CountedBriefly(double probed_rate, std::optional<double> slowdown_by_three_probes) {
  WorkClock clock;
  for (Timestamp time; time <= Timestamp(1s); time += 100ms) {
    clock.Add({time, time + 1ms, probed_rate / 1000, 1, probed_rate * 1e-6});
    for (int round = 0; round < 3 && slowdown_by_three_probes && time == Timestamp(); ++round)
      clock.AddComparison(*slowdown_by_three_probes, 3);
  }
  return clock;
}

TEST(WorkClock, WhatIsCountedThroughoutIsBeyondDoubt) {
  WorkClock clock;
  EXPECT_FALSE(clock.has_counts());
  clock.Add({Timestamp(1s), Timestamp(2s), 100});
  clock.Add({Timestamp(2s), Timestamp(3s), 700});
  EXPECT_DOUBLE_EQ(WorkBetween(clock, 1s, 3s), 800);
  EXPECT_DOUBLE_EQ(WorkBetween(clock, 1500ms, 2500ms), 400);
  EXPECT_EQ(clock.At(Timestamp(3s)).variance, 0);
  EXPECT_EQ(clock.doubt(), 1);
}

TEST(WorkClock, AGapIsFilledFromBothSidesAndIsInDoubtIfTheyDiffer) {
  for (const double later : {100, 300}) {
    WorkClock clock;
    clock.Add({Timestamp(0s), Timestamp(1s), 100});
    clock.Add({Timestamp(3s), Timestamp(4s), later});
    EXPECT_DOUBLE_EQ(WorkBetween(clock, 1s, 3s), 100 + later);
    EXPECT_EQ(clock.At(Timestamp(4s)).variance > 0, later != 100);
  }
}

TEST(WorkClock, ItReachesBeyondItsCountsButNotBeyondItsEnd) {
  WorkClock clock;
  clock.Add({Timestamp(2s), Timestamp(3s), 100});
  EXPECT_DOUBLE_EQ(WorkBetween(clock, 0s, 5s), 500);
  EXPECT_LT(clock.At(Timestamp(0s)).variance, clock.At(Timestamp(2s)).variance);
  EXPECT_LT(clock.At(Timestamp(3s)).variance, clock.At(Timestamp(5s)).variance);
  clock.End(Timestamp(4s));
  EXPECT_DOUBLE_EQ(WorkBetween(clock, 0s, 5s), 400);
}

// A cycle takes 4 us with one probe and 6 us with three, so 3 us with none.
TEST(WorkClock, ASaturatedLoopIsTakenToRunFasterWithoutItsProbe) {
  const WorkClock clock = CountedBriefly(250'000, 1.5);
  EXPECT_NEAR(WorkBetween(clock, 101ms, 200ms), 0.099 / 3e-6, 1);
  EXPECT_NEAR(WorkBetween(clock, 100ms, 101ms), 250, 1e-6);
  EXPECT_LT(clock.doubt(), 1.05);
}

TEST(WorkClock, APacedLoopIsLeftAsItWasCounted) {
  EXPECT_NEAR(WorkBetween(CountedBriefly(250'000, 1.0), 100ms, 1s), 225'000, 1);
}

TEST(WorkClock, UntilProbesAreComparedItsDoubtCoversBothKindsOfLoop) {
  const WorkClock clock = CountedBriefly(250'000, std::nullopt);
  const double work = WorkBetween(clock, 0s, 1s);
  EXPECT_GE(work * clock.doubt(), 1 / 3e-6);
  EXPECT_LE(work / clock.doubt(), 250'000);
}

TEST(WorkClock, UnevennessIsHowMuchSuccessiveCountsDiffer) {
  WorkClock even;
  WorkClock uneven;
  for (int second = 0; second < 30; ++second) {
    const Timestamp time(second * 1s);
    even.Add({time, time + 1s, 100});
    uneven.Add({time, time + 1s, second % 2 == 0 ? 50.0 : 150.0});
  }
  EXPECT_EQ(even.unevenness(), 0);
  EXPECT_NEAR(uneven.unevenness(), 0.7, 0.1);
  EXPECT_NEAR(uneven.rate(), 100, 5);
}

TEST(WorkClock, BetweenItsCountsTheWorkIsWhereTheSteadyTimeIs) {
  enum : FunctionKey { kParse, kStore };
  const Timestamp start(100s);
  WorkClock clock;
  for (Duration time = 0s; time <= 10s; time += 1s)
    clock.Add({start + time, start + time + 1ms, 3});
  // In the second half of each second, half of its time goes into storing.
  for (Duration time = 0s; time < 10s; time += 1ms) {
    const bool stores = time % 1s >= 500ms && time % 2ms == 0ms;
    clock.steady_time().AddSample(start + time, stores ? kStore : kParse, 0.001);
    if (time % 1s == 999ms)
      clock.steady_time().Review([](FunctionKey key) { return key == kParse; });
  }
  for (const Duration second : {2s, 8s}) {
    EXPECT_NEAR(clock.WorkNear(start + second + 250ms, 50ms), 400, 1);
    EXPECT_NEAR(clock.WorkNear(start + second + 750ms, 50ms), 200, 1);
  }
}

TEST(WorkClock, OneThatFollowsTimeCountsSeconds) {
  EXPECT_DOUBLE_EQ(WorkBetween(*WorkClock::OfTime(), 1s, 3500ms), 2.5);
}

}  // namespace
}  // namespace bg
