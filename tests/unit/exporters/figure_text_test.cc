#include "userspace/model/figure_text.h"

#include <gtest/gtest.h>

namespace bg {
namespace {

using namespace std::chrono_literals;

Measures EstimatedCount(uint64_t calls, uint64_t below, uint64_t above) {
  return {
      .calls = calls, .calls_margin_below = below, .calls_margin_above = above, .estimated = true};
}

TEST(FigureText, AnEstimatedTimeHasThreeDigitsAtMost) {
  EXPECT_EQ(FormatEstimate(1'240'400us), "~1.24 s");
  EXPECT_EQ(FormatEstimate(348'701us), "~349 ms");
  EXPECT_EQ(FormatEstimate(999'600us), "~1.00 s");
  EXPECT_EQ(FormatEstimate(12'345s), "~12300 s");
  EXPECT_EQ(FormatEstimate(87ns), "~87 ns");
  EXPECT_EQ(FormatEstimate(0ns), "~0 ns");
}

TEST(FigureText, ASampledTimeHasNoDigitFinerThanASample) {
  EXPECT_EQ(FormatEstimate(3'009us, 1'003us), "~3 ms");
  EXPECT_EQ(FormatEstimate(27'081us, 1'003us), "~27 ms");
  EXPECT_EQ(FormatEstimate(1'243'720us, 1'003us), "~1.24 s");
  EXPECT_EQ(FormatEstimate(47us, 1'003us), "~50 us");
  EXPECT_EQ(FormatEstimate(2ns, 1'003us), "~0 ms");
}

TEST(FigureText, ACountHasTheDigitsThatItsIntervalAllows) {
  EXPECT_EQ(DescribeCalls({.calls = 105'021}), "105,021 calls");
  EXPECT_EQ(DescribeCalls(EstimatedCount(105'021, 3'000, 3'100)), "~105,000 calls (±3%)");
  EXPECT_EQ(DescribeCalls(EstimatedCount(105'021, 300, 200)), "~105,000 calls (±0.3%)");
  EXPECT_EQ(DescribeCalls(EstimatedCount(1'234, 300, 370)), "~1,200 calls (±30%)");
  EXPECT_EQ(DescribeCalls(EstimatedCount(4, 3, 8)), "~4 calls (1–12)");
  EXPECT_EQ(DescribeCalls(EstimatedCount(0, 0, 5)), "~0 calls (0–5)");
}

TEST(FigureText, AnUnknownCountIsNeverZero) {
  EXPECT_EQ(FormatCalls({.calls_unknown = true}), "?");
  EXPECT_EQ(DescribeCalls({.calls_unknown = true}), "calls not counted");
  EXPECT_EQ(FormatCalls({.calls = 1'234, .calls_unknown = true}), "≥1,234");
  EXPECT_EQ(FormatCalls({.calls = 20'000, .calls_margin_below = 1'001, .calls_unknown = true}),
            "≥18,900");
}

}  // namespace
}  // namespace bg
