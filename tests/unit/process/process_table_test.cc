#include "userspace/process/process_table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace bg {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using State = ProcessTable::State;

TEST(ProcessTable, ANewProcessWaitsUntilItIsDue) {
  ProcessTable table;
  table.Set(7, State::kWaiting, Timestamp(5ms));
  table.Set(3, State::kWaiting, Timestamp(9ms));
  EXPECT_TRUE(table.has_waiting());
  EXPECT_THAT(table.Adopted(), IsEmpty());
  EXPECT_THAT(table.DoneWaiting(Timestamp(4ms)), IsEmpty());
  EXPECT_THAT(table.DoneWaiting(Timestamp(5ms)), ElementsAre(7));

  table.Set(7, State::kAdopted);
  EXPECT_THAT(table.DoneWaiting(Timestamp(1s)), ElementsAre(3));
  table.Remove(3);
  EXPECT_FALSE(table.has_waiting());
  EXPECT_EQ(table.adopted_count(), 1);
  EXPECT_EQ(table.met_count(), 2);
}

TEST(ProcessTable, AnUnlistedProcessIsStillAdoptedAndCountsOnce) {
  ProcessTable table;
  for (const State state : {State::kAdopted, State::kUnlisted, State::kAdopted, State::kUnlisted}) {
    table.Set(7, state);
    EXPECT_EQ(table.StateOf(7), state);
    EXPECT_THAT(table.Adopted(), ElementsAre(7));
    EXPECT_EQ(table.adopted_count(), 1);
    EXPECT_EQ(table.met_count(), 1);
  }
}

TEST(ProcessTable, AnIdThatIsUsedAgainIsAnotherProcess) {
  ProcessTable table;
  table.Set(7, State::kAdopted);
  table.Remove(7);
  table.Remove(7);
  EXPECT_EQ(table.StateOf(7), State::kUnknown);
  EXPECT_EQ(table.adopted_count(), 0);
  table.Set(7, State::kAdopted);
  EXPECT_EQ(table.adopted_count(), 1);
  EXPECT_EQ(table.met_count(), 2);
}

}  // namespace
}  // namespace bg
