// What must hold of the times in any stream and profile.
#include <gtest/gtest.h>

#include "tests/support/call_script.h"
#include "userspace/analysis/aggregation/aggregator.h"
#include "userspace/analysis/checks/profile_check.h"
#include "userspace/analysis/checks/stream_check.h"
#include "userspace/analysis/filters/filters.h"

namespace bg {
namespace {

using namespace std::chrono_literals;
using Phrases = std::vector<std::string>;

class Checks : public testing::Test {
 protected:
  explicit Checks(const Filters& filters = {}) : chain_(filters, catalog_, aggregator_) {}

  void Play(std::string_view script) { PlayScript(script, catalog_, check_); }

  // One call, in a run from 1 s to 2 s.
  void PlayCall(Duration start, Duration end, Duration cost_at_end = 1us) {
    check_.OnBegin({.start = Timestamp(1s)});
    check_.OnTrack(0, {.tid = 7});
    check_.OnEnter({0, catalog_.Intern(Function{"f"}), Timestamp(start), 1us});
    check_.OnExit({0, Timestamp(end), cost_at_end});
    check_.OnTrackEnd(0);
    check_.OnEnd({.totals = {.time = Timestamp(2s)}});
  }

  Phrases Breaches() const {
    for (const AnomalySummary& summary : aggregator_.Snapshot().anomalies) {
      if (summary.anomaly == Anomaly::kInconsistentTimes) return summary.details;
    }
    return {};
  }

  Duration TotalOf(std::string_view name) const {
    const Profile profile = aggregator_.Snapshot();
    for (const FunctionProfile& row : profile.functions) {
      if (profile.function(row.function).name == name) return row.measures.total;
    }
    return Duration::min();
  }

  Catalog catalog_;
  Aggregator aggregator_{catalog_};
  FilterChain chain_;
  StreamCheck check_{catalog_, chain_.input()};
};

class RawChecks : public Checks {
 protected:
  RawChecks() : Checks({.raw = true}) {}
};

TEST_F(Checks, ACallMayFillTheRun) {
  PlayCall(1s, 2s);
  EXPECT_EQ(Breaches(), Phrases());
}

TEST_F(Checks, ACallBeforeTheRunIsABreach) {
  PlayCall(500ms, 2s);
  EXPECT_EQ(Breaches(), Phrases{"thread 7 has a call 500.000 ms before the run began"});
}

TEST_F(Checks, ACallAfterTheRunIsABreach) {
  PlayCall(1s, 2500ms);
  EXPECT_EQ(Breaches(), Phrases{"a call goes on for 500.000 ms after the run"});
}

TEST_F(Checks, TimeAndCostThatGoBackAreBreaches) {
  PlayCall(1500ms, 1400ms, 0us);
  EXPECT_EQ(Breaches(), (Phrases{"time goes back by 100.000 ms in thread 7",
                                 "the cost of probes goes back in thread 7"}));
}

TEST_F(Checks, UserCodeInTheKernelIsOneBreachHoweverOften) {
  Play("main{ sys_read{ [off-cpu]; } fine; sys_read{ f; g; } }");
  EXPECT_EQ(Breaches(), Phrases{"f runs while thread 100 is in the kernel or off the CPU"});
}

TEST_F(Checks, ABreachThatTheRecordingTellsOfIsNotCountedAgain) {
  const std::string detail = "a call goes on for 500.000 ms after the run";
  check_.OnNotice({.anomaly = Anomaly::kInconsistentTimes, .detail = detail});
  PlayCall(1s, 2500ms);
  EXPECT_EQ(Breaches(), Phrases{detail});
}

TEST_F(Checks, SamplesMayStrayButNotFar) {
  Play("sampled mute:main +2s sample:main=2100ms @101 sample:main=5s");
  EXPECT_EQ(Breaches(), Phrases{"the samples of thread 101 stand for 5.000 s in a run of 2.000 s"});
}

TEST_F(Checks, TimeThatIsBothMeasuredAndSampledIsABreach) {
  Play("sampled main{ +10s } mute:main sample:main=10s");
  EXPECT_EQ(Breaches(), Phrases{"main takes 20.000 s on 1 stack in a run of 10.000 s"});
}

TEST_F(Checks, EachStackHasAClockOfItsOwn) {
  Play("@g1 serve{ @g2 serve{ @101 serve{ +2s");
  EXPECT_EQ(TotalOf("serve"), 6s);
  EXPECT_EQ(Breaches(), Phrases());
}

TEST_F(RawChecks, TheProbeCostOfAWeightedCallIsNotMultipliedPastItsCaller) {
  Play("mute:hot main{ +1s hot*1000{ +500us cost:9500us } +990ms }");
  EXPECT_EQ(TotalOf("main"), 2s);
  EXPECT_EQ(TotalOf("hot"), 2s);
  EXPECT_EQ(Breaches(), Phrases());
}

TEST_F(RawChecks, NorPastTheClockWhereNoCallerWasMeasured) {
  Play("mute:main mute:hot ^main{ hot*1000{ cost:10ms } } +1990ms");
  EXPECT_EQ(TotalOf("main"), 2s);
  EXPECT_EQ(Breaches(), Phrases());
}

TEST_F(Checks, WeightedCallsGetWhatMeasuredOnesLeave) {
  Play(
      "sampled mute:lap main{ exact{ +60ms } ^lap{ sys_read*100{ +1ms } sys_write*100{ +3ms } }? "
      "+36ms }");
  EXPECT_EQ(TotalOf("main"), 100ms);
  EXPECT_EQ(TotalOf("exact"), 60ms);
  EXPECT_EQ(TotalOf("sys_read"), 10ms);
  EXPECT_EQ(TotalOf("sys_write"), 30ms);
  EXPECT_EQ(Breaches(), Phrases());
}

TEST_F(Checks, FiguresThatDoNotAddUpAreBreaches) {
  Play("main{ +1ms f{ +2ms } }");
  Profile profile = aggregator_.Snapshot();
  profile.nodes[2].measures.kernel = profile.nodes[2].measures.off_cpu = 1500us;
  const std::vector<TimeBounds> bounds = {{}, {.measured = 1ms}, {}};
  EXPECT_EQ(
      FindBreaches(profile, bounds, 3ms),
      (Phrases{"main takes 1.000 ms, but its callees take 2.000 ms",
               "f takes 2.000 ms, of which 1.500 ms in the kernel and 1.500 ms off the CPU"}));
}

}  // namespace
}  // namespace bg
