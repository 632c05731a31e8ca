#include "userspace/budget/step_control.h"

#include <gtest/gtest.h>

namespace bg {
namespace {

using namespace std::chrono_literals;

// Returns the share of one CPU that the stacks cost in the last of ten seconds.
double SettledCost(StepControl& control, int busy_cpus, Duration cost_of_tick) {
  StepControl::Totals totals;
  Duration before{};
  for (Duration time{}; time < 10s; time += 50ms) {
    if (time == 9s) before = totals.drawn;
    const int64_t ticks = busy_cpus * 50ms / control.step();
    totals.ticks += ticks;
    totals.drawn += cost_of_tick * ticks;
    control.Update(Timestamp(time), totals);
  }
  return std::chrono::duration<double>(totals.drawn - before).count();
}

TEST(StepControl, StacksStayWithinTheBudgetOfTheBusyCpus) {
  StepControl control(5, 1ms);
  EXPECT_LT(SettledCost(control, 2, 100us), 2 * 0.05);
  EXPECT_GT(control.step(), 2ms);
}

TEST(StepControl, OneReaderKeepsUpWithManyCpusAndNoBudget) {
  StepControl control(0, 1ms);
  EXPECT_LT(SettledCost(control, 256, 20us), 0.3);
}

TEST(StepControl, CheapStacksAreTakenAsOftenAsTheThresholdCallsFor) {
  StepControl control(5, 20ms);
  SettledCost(control, 1, 5us);
  EXPECT_EQ(control.step() / 1ms, 3);
}

TEST(StepControl, AFixedCostBeyondTheBudgetIsTold) {
  StepControl control(5, 1ms);
  control.Update(Timestamp(), {});
  control.Update(Timestamp(1s), {.fixed = 40ms});
  EXPECT_EQ(control.Overrun(), std::nullopt);
  control.Update(Timestamp(2s), {.fixed = 200ms});
  EXPECT_NEAR(control.Overrun().value_or(0), 10, 0.01);
}

}  // namespace
}  // namespace bg
