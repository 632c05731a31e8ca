#include "userspace/budget/call_estimator.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace bg {
namespace {

using namespace std::chrono_literals;

// The function is muted at 100 s, from which all times here count. Its loop does 1,000 units of
// work a second.
class Estimating : public testing::Test {
 protected:
  static Timestamp Time(Duration time) { return Timestamp(100s + time); }
  static std::shared_ptr<WorkClock> SteadyClock() {
    auto clock = std::make_shared<WorkClock>();
    clock->Add({Time(0s), Time(100s), 100'000});
    return clock;
  }

  Estimating() { estimator_.Begin(Time(0s)); }

  // A turn of 20 units in the middle of each tenth of a second.
  void TakeTurns(Duration from, Duration to, double ratio, double doubt = 1) {
    for (Duration time = from + 50ms; time < to; time += 100ms)
      estimator_.Add({clock_, Time(time), 20 * ratio, 20, doubt});
  }
  CallInterval At(Duration time) const { return estimator_.At(Time(time)); }

  std::shared_ptr<WorkClock> clock_ = SteadyClock();
  CallEstimator estimator_;
};

TEST_F(Estimating, ASteadyRatioIsScaledByTheWorkAndNarrowsWithTurns) {
  EXPECT_FALSE(estimator_.has_turns());
  TakeTurns(0s, 100ms, 3);
  EXPECT_NEAR(At(10s).calls, 30'000, 1e-6);
  EXPECT_GT(At(10s).high - At(10s).low, 15'000);
  TakeTurns(100ms, 10s, 3);
  EXPECT_NEAR(At(10s).calls, 30'000, 1e-6);
  EXPECT_LT(At(10s).high - At(10s).low, 300);
}

TEST_F(Estimating, ARatioStandsForTheWorkAroundItsTurn) {
  TakeTurns(0s, 2s, 1);
  TakeTurns(2s, 3s, 10);
  EXPECT_NEAR(At(3s).calls, 12'000, 1e-6);
  // The change may have come anywhere between two turns.
  EXPECT_LE(At(3s).low, 12'000 - 450);
  EXPECT_GE(At(3s).high, 12'000 + 450);
}

TEST_F(Estimating, NoCallsInAnyTurnLeaveRoomForAFew) {
  TakeTurns(0s, 1s, 0);
  EXPECT_EQ(At(1s).calls, 0);
  EXPECT_NEAR(At(1s).high, 3 * 1000.0 / 200, 1e-6);
}

TEST_F(Estimating, ItIsNeverBelowWhatWasCounted) {
  TakeTurns(0s, 1s, 0);
  estimator_.AddCounted(40);
  EXPECT_EQ(At(1s).low, 40);
  EXPECT_EQ(At(1s).calls, 40);
}

TEST_F(Estimating, TheDoubtOfItsTurnsWidensTheInterval) {
  TakeTurns(0s, 1s, 1, 2);
  EXPECT_LE(At(1s).low, 500);
  EXPECT_GE(At(1s).high, 2000);
}

TEST_F(Estimating, TheTimeInWhichItIsArmedAddsNothing) {
  TakeTurns(0s, 1s, 2);
  estimator_.End(Time(1s));
  EXPECT_NEAR(At(5s).calls, 2000, 1e-6);
  estimator_.Begin(Time(5s));
  TakeTurns(5s, 6s, 3);
  EXPECT_NEAR(At(6s).calls, 5000, 1e-6);
}

TEST_F(Estimating, ANewClockTakesOverWhereTheOldEnded) {
  TakeTurns(0s, 2s, 2);
  clock_->End(Time(2s));
  clock_ = SteadyClock();
  TakeTurns(2500ms, 4s, 2);
  EXPECT_NEAR(At(4s).calls, 8000, 1e-6);
}

TEST_F(Estimating, AFirstGuessFromTimeAloneGivesWayToAReference) {
  estimator_.Add({WorkClock::OfTime(), Time(10ms), 500, 0.001, 8});
  TakeTurns(100ms, 1s, 2);
  EXPECT_NEAR(At(1s).calls, 2000, 1e-6);
}

TEST_F(Estimating, AFunctionThatSamplesFindOnlyLatelyIsNotTakenToHaveRunBefore) {
  for (Duration time = 5s; time < 6s; time += 10ms) estimator_.AddSighting(Time(time), 0.001);
  TakeTurns(5s, 6s, 1);
  EXPECT_NEAR(At(6s).calls, 1000, 20);
}

// For 9 s, its time is high and low for half a second each, and its three turns all find it high.
class EstimatingInPhases : public Estimating {
 protected:
  void Run(const std::array<double, 3>& ratios) {
    for (Duration time = 0ms; time < 9s; time += 1ms) {
      if (time % 1s < 500ms || time % 9ms == 0ms) estimator_.AddSighting(Time(time), 0.001);
      if (time % 3s == 250ms) estimator_.Add({clock_, Time(time), 50 * ratios[time / 3s], 50});
    }
  }
};

TEST_F(EstimatingInPhases, SamplesCorrectAFewTurnsThatFellInOnePhase) {
  Run({0.8, 0.9, 1.0});
  EXPECT_NEAR(At(9s).calls, 4500, 450);
}

TEST_F(EstimatingInPhases, AFixedRatioStandsThoughTheCallsDifferInLength) {
  Run({1, 1, 1});
  EXPECT_NEAR(At(9s).calls, 9000, 1);
}

TEST_F(Estimating, ABurstThatWasOverByTheFirstTurnIsAllowedFor) {
  estimator_.Begin(Time(0s), 300'000);
  TakeTurns(0s, 1s, 0);
  EXPECT_GE(At(1s).high, 300'000 * 0.05);
}

TEST_F(Estimating, CallsAfterArmingTellOfARareFunctionsTimeBefore) {
  estimator_.Add({clock_, Time(500ms), 0, 10});
  estimator_.End(Time(1s));
  estimator_.AddAftermath(40, 2s);
  EXPECT_DOUBLE_EQ(At(3s).calls, 20);
}

TEST_F(Estimating, QuietAfterArmingDoesNotUndoWhatTurnsHaveSeen) {
  TakeTurns(0s, 1s, 5);
  estimator_.End(Time(1s));
  estimator_.AddAftermath(0, 2s);
  EXPECT_NEAR(At(3s).calls, 5000, 1e-6);
}

TEST_F(Estimating, OfCallsThatComeByChanceTheIntervalHoldsTheTruthNineTimesInTen) {
  std::mt19937 random(1);
  for (const double ratio : {0.01, 0.3, 20.0}) {
    for (const int turns : {1, 2, 3, 10, 40}) {
      int held = 0;
      for (int trial = 0; trial < 500; ++trial) {
        CallEstimator estimator;
        estimator.Begin(Time(0s));
        for (int turn = 0; turn < turns; ++turn) {
          const double calls = std::poisson_distribution(20 * ratio)(random);
          estimator.Add({clock_, Time(50ms + turn * 100ms), calls, 20});
        }
        const CallInterval interval = estimator.At(Time(turns * 100ms));
        const double truth = ratio * 100 * turns;
        held += interval.low <= truth && truth <= interval.high ? 1 : 0;
      }
      EXPECT_GE(held, 450) << turns << " turns at " << ratio;
    }
  }
}

}  // namespace
}  // namespace bg
