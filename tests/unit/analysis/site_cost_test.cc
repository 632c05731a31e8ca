#include "userspace/analysis/stacks/site_cost.h"

#include <gtest/gtest.h>

#include <random>

namespace bg {
namespace {

using namespace std::chrono_literals;

// The mean of what is charged, when the next hit comes after `nanoseconds`, give or take 3%.
double MeanCharge(SiteCost& cost, double nanoseconds) {
  constexpr int kHits = 10'000;
  std::mt19937 random(1);
  std::normal_distribution<double> time(nanoseconds, nanoseconds * 0.03);
  Duration charged{};
  for (int hit = 0; hit < kHits; ++hit) {
    charged += cost.value();
    cost.Observe(Duration(std::llround(time(random))));
  }
  return static_cast<double>(charged.count()) / kHits;
}

TEST(SiteCost, FollowsTheTimeToTheNextHitButNeverAboveTheCalibration) {
  SiteCost cost(1us);
  EXPECT_EQ(MeanCharge(cost, 1200), 1000);
  EXPECT_NEAR(MeanCharge(cost, 700), 700, 25);
  EXPECT_NEAR(MeanCharge(cost, 5000), 1000, 5);
  EXPECT_LT(MeanCharge(cost, 10), 50);
}

}  // namespace
}  // namespace bg
