#include "userspace/budget/thinning.h"

#include <gtest/gtest.h>

#include <array>

namespace bg {
namespace {

using namespace std::chrono_literals;

// Two classes under a budget of 1%, updated every 5 ms.
struct ThinnedRun {
  // Returns what was spent. A demand is the cost of 5 ms of a class's events.
  Duration Run(Duration length, std::array<Duration, 2> demands, Duration fixed = {}) {
    Duration total{};
    for (const Timestamp end = now + length; now < end;) {
      const std::array spent{demands[0] / thinning.periods()[0],
                             demands[1] / thinning.periods()[1]};
      thinning.Update(now += 5ms, spent, fixed);
      total += spent[0] + spent[1];
    }
    return total;
  }

  Timestamp now;
  Thinning thinning{2, Allowance(0.01, 20ms, now), now};
};

TEST(Thinning, LetsAFirstBurstThrough) {
  ThinnedRun run;
  EXPECT_EQ(run.Run(50ms, {1ms, 0ms}), 10ms);
}

TEST(Thinning, HoldsAFloodToTheBudgetAndSparesWhatIsRare) {
  ThinnedRun run;
  const Duration spent = run.Run(10s, {2ms, 1us});
  EXPECT_LT(spent, 100ms + 20ms + 2ms);
  EXPECT_GT(spent, 80ms);
  EXPECT_GT(run.thinning.periods()[0], 30);
  EXPECT_EQ(run.thinning.periods()[1], 1);
}

TEST(Thinning, EndsWithTheFlood) {
  ThinnedRun run;
  run.Run(1s, {2ms, 0ms});
  run.Run(1s, {1us, 0ms});
  EXPECT_EQ(run.thinning.periods()[0], 1);
}

TEST(Thinning, StillRecordsALittleWhenTheFixedCostTakesAll) {
  ThinnedRun run;
  run.Run(2s, {2ms, 0ms}, 1ms);
  const Duration spent = run.Run(10s, {2ms, 0ms}, 1ms);
  EXPECT_GT(spent, 10ms);
  EXPECT_LT(spent, 30ms);
}

}  // namespace
}  // namespace bg
