#include "userspace/analysis/aggregation/aggregator.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/call_script.h"
#include "userspace/analysis/aggregation/thread_profiles.h"
#include "userspace/analysis/tee.h"

namespace bg {
namespace {

using namespace std::chrono_literals;

struct MergedScript {
  explicit MergedScript(std::string_view script, size_t paths = Aggregator::kDefaultPathLimit) {
    Aggregator aggregator(catalog, paths);
    PlayScript(script, catalog, aggregator);
    profile = aggregator.Snapshot();
  }

  const FunctionProfile& operator[](std::string_view name) const {
    const auto row = std::find_if(
        profile.functions.begin(), profile.functions.end(),
        [&](const FunctionProfile& each) { return profile.function(each.function).name == name; });
    BG_CHECK(row != profile.functions.end());
    return *row;
  }

  Catalog catalog;
  Profile profile;
};

TEST(Aggregator, CountsRecursiveTimeOnce) {
  const MergedScript merged("f{ +1us g{ +2us f{ +4us } } }");
  EXPECT_EQ(merged["f"].measures.calls, 2U);
  EXPECT_EQ(merged["f"].measures.total, 7us);
  EXPECT_EQ(merged["f"].measures.self, 5us);
  EXPECT_EQ(merged["f"].latency.min(), 4us);
}

TEST(Aggregator, SubtractsProbeCost) {
  const MergedScript merged("outer{ +1us inner{ cost:5us +2us } cost:5us }");
  EXPECT_EQ(merged["outer"].measures.total, 3us);
  EXPECT_EQ(merged["inner"].measures.total, 2us);
  EXPECT_EQ(merged.profile.subtracted_cost, 10us);
}

TEST(Aggregator, TooHighACostTakesNoTimeBelowZero) {
  Catalog catalog;
  const FunctionId function = catalog.Intern(Function{.name = "f"});
  Aggregator aggregator(catalog);
  aggregator.OnTrack(0, {});
  aggregator.OnEnter({0, function, kScriptStart});
  aggregator.OnExit({0, kScriptStart + 1us, 5us});
  const Profile profile = aggregator.Snapshot();
  EXPECT_EQ(profile.functions.at(0).measures.total, 0us);
  EXPECT_EQ(profile.functions.at(0).measures.self, 0us);
  EXPECT_EQ(profile.subtracted_cost, 1us);
}

TEST(Aggregator, SplitsUserKernelAndOffCpuTime) {
  const MergedScript merged("f{ +1us sys_read{ +2us [off-cpu]{ vfs_wait{ +4us } } } }");
  EXPECT_EQ(merged["f"].measures.kernel, 2us);
  EXPECT_EQ(merged["f"].measures.off_cpu, 4us);
}

TEST(Aggregator, OnlyWholeCallsAreLatencies) {
  const MergedScript merged("^f{ +1s } f{ +1s }? f{ +3us }! f{ +1s");
  EXPECT_EQ(merged["f"].measures.calls, 3U);
  EXPECT_EQ(merged["f"].measures.under_way, 1U);
  EXPECT_EQ(merged["f"].latency.max(), 3us);
}

TEST(Aggregator, AFullTreeStillCountsEveryCall) {
  const MergedScript merged("main{ a{ b{ +1us } } c{ b{ +2us d{ +4us } } } }", 4);
  EXPECT_EQ(merged["b"].measures.calls, 2U);
  EXPECT_EQ(merged["b"].measures.total, 7us);
  EXPECT_EQ(merged.profile.pathless_calls, 4U);
}

TEST(ThreadProfiles, AddUpToTheWhole) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Catalog catalog;
    Aggregator whole(catalog);
    ThreadProfiles threads(catalog);
    Tee both(whole, threads);
    PlayRandomStream(seed, 300, catalog, both);
    const auto tally = [](const Profile& profile) {
      double whole_calls = 0;
      for (const FunctionProfile& row : profile.functions) whole_calls += row.latency.count();
      return whole_calls;
    };
    double sum = 0;
    for (const Profile& part : threads.Snapshot()) sum += tally(part);
    EXPECT_GT(sum, 0);
    EXPECT_EQ(sum, tally(whole.Snapshot()));
  }
}

}  // namespace
}  // namespace bg
