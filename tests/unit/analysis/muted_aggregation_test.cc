// The figures of runs that sample their muted functions.
#include <gtest/gtest.h>

#include "tests/support/call_script.h"
#include "userspace/analysis/aggregation/aggregator.h"
#include "userspace/analysis/aggregation/recent_calls.h"
#include "userspace/analysis/aggregation/thread_profiles.h"
#include "userspace/analysis/filters/filters.h"
#include "userspace/model/comparison.h"

namespace bg {
namespace {

using namespace std::chrono_literals;

// Looks up the figures of a profile by name.
struct Figures {
  const Measures* FindPath(const std::string& path) const {
    std::vector<std::string> paths(profile.nodes.size());
    for (NodeId id = 1; id < paths.size(); ++id) {
      const Node& node = profile.nodes[id];
      paths[id] = paths[node.parent] + "/" + profile.function(node.function).name;
      if (paths[id] == "/" + path) return &node.measures;
    }
    return nullptr;
  }
  const FunctionProfile* FindRow(const std::string& name) const {
    for (const FunctionProfile& row : profile.functions) {
      if (profile.function(row.function).name == name) return &row;
    }
    return nullptr;
  }
  const Measures& Path(const std::string& path) const {
    BG_CHECK(FindPath(path) != nullptr);
    return *FindPath(path);
  }
  const Measures& Row(const std::string& name) const {
    BG_CHECK(FindRow(name) != nullptr);
    return FindRow(name)->measures;
  }
  Measures EdgeOf(const std::string& caller, const std::string& callee) const {
    for (const Edge& edge : profile.edges) {
      if (profile.function(edge.caller).name == caller &&
          profile.function(edge.callee).name == callee) {
        return edge.measures;
      }
    }
    return {};
  }

  Profile profile;
};

struct SampledRun : Figures {
  explicit SampledRun(const std::string& script, const Filters& filters = {},
                      size_t paths = Aggregator::kDefaultPathLimit) {
    Aggregator aggregator(catalog, paths);
    PlayScript("sampled " + script, catalog, FilterChain(filters, catalog, aggregator).input());
    profile = aggregator.Snapshot();
  }

  Catalog catalog;
};

std::string Repeated(int times, const std::string& word) {
  std::string words;
  for (int i = 0; i < times; ++i) words += " " + word + " ";
  return words;
}

// The low end, the count and the high end.
using Interval = std::tuple<uint64_t, uint64_t, uint64_t>;
Interval IntervalOf(const Measures& m) { return {m.calls_low(), m.calls, m.calls_high()}; }

TEST(SampledTime, MutedFunctionsTakeTheirTimesFromSamples) {
  const SampledRun run("mute:main mute:f +1s sample:main/f=3ms sample:main sample:main/f");
  EXPECT_EQ(run.Path("main").total, 23ms);
  EXPECT_EQ(run.Path("main").self, 10ms);
  EXPECT_EQ(run.Row("f").total, 13ms);
  EXPECT_TRUE(run.Row("f").time_from_samples && run.Row("f").total_estimated);
  EXPECT_TRUE(run.profile.has_calls());
  EXPECT_EQ(DefaultWeight(run.profile), Weight::kTime);
}

TEST(SampledTime, AMeasuredParentKeepsItsTotalAndItsCalleesShrinkToFit) {
  const SampledRun run("mute:a mute:b +1s f{ +10ms sample:f/a=12ms sample:f/b=4ms sample:f=4ms }");
  EXPECT_EQ(run.Row("f").total, 10ms);
  EXPECT_EQ(run.Row("f").self, 2ms);
  EXPECT_EQ(run.Row("a").total, 6ms);
  EXPECT_EQ(run.Row("b").total, 2ms);
  EXPECT_FALSE(run.Row("f").total_estimated || run.Row("f").time_from_samples);
  EXPECT_TRUE(run.Row("f").self_estimated);
  EXPECT_EQ(IntervalOf(run.Row("f")), Interval(1, 1, 1));
}

TEST(SampledTime, AMeasuredCalleeIsNeverScaled) {
  const SampledRun run("mute:g +1s f{ ^g{ h{ +8ms } }? +2ms sample:f/g=50ms sample:f/g/h=50ms }");
  EXPECT_EQ(run.Path("f").total, 10ms);
  EXPECT_EQ(run.Path("f/g").total, 10ms);
  EXPECT_EQ(run.Path("f/g/h").total, 8ms);
  EXPECT_FALSE(run.Row("h").total_estimated || run.Row("h").self_estimated);
}

TEST(SampledTime, ASampledParentIsItsSelfTimeAndItsCallees) {
  const SampledRun run("mute:main ^main{ f{ +4ms } +1s sample:main/f sample:main=3ms }?");
  EXPECT_EQ(run.Row("main").total, 7ms);
  EXPECT_EQ(run.Row("main").under_way, 0U);
  EXPECT_EQ(run.Row("main").unseen_ends, 0U);
}

TEST(SampledTime, AnOutermostFunctionStaysWithinItsSamplesOrItsFloor) {
  const std::string start = "mute:main ^main{ f{ +9ms } +1s sample:main=5ms ";
  EXPECT_EQ(SampledRun(start + "sample:main/f=6ms").Row("main").total, 11ms);
  EXPECT_EQ(SampledRun(start + "sample:main/f=1ms").Row("main").total, 9ms);
}

TEST(SampledTime, CallsAfterTheLastSampleDoNotCrowdOutSampledTime) {
  const SampledRun run(
      "mute:main mute:f +1s sample:main/f=1s unmute:main unmute:f ^main{ f{ +9s } }");
  EXPECT_EQ(run.Row("f").total, 10s);
  EXPECT_EQ(run.Row("main").total, 10s);
}

TEST(SampledTime, MeasuredAndSampledPeriodsAddUp) {
  const SampledRun run(
      "f{ +3ms g{ +2ms } } sample:f=1ms mute:f +1s ^f{ g{ +2ms } }? sample:f=3ms sample:f/g=2ms "
      "+1ms unmute:f f{ +1ms } sample:f=1ms");
  EXPECT_EQ(run.Row("f").total, 11ms);
  EXPECT_EQ(run.Row("f").self, 7ms);
  EXPECT_EQ(run.Row("f").calls, 2U);
}

TEST(SampledTime, ACallThatLostItsProbesCountsUntilThen) {
  EXPECT_EQ(SampledRun("f{ +2ms mute:f +1s sample:f=5ms }?").Row("f").total, 7ms);
  EXPECT_EQ(SampledRun("f{ +2ms mute:f +1s").Row("f").total, 2ms);
}

TEST(SampledTime, AFunctionThatIsOnlyUnderWayTakesItsLargerTime) {
  const SampledRun longer("mute:g +1s ^loop{ +30ms sample:loop/g }");
  EXPECT_EQ(longer.Row("loop").total, 30ms);
  EXPECT_FALSE(longer.Row("loop").total_estimated);
  const SampledRun shorter("mute:g +1s sample:loop/g sample:loop ^loop{ +3ms }");
  EXPECT_EQ(shorter.Row("loop").total, 20ms);
  EXPECT_TRUE(shorter.Row("loop").total_estimated);
}

TEST(SampledTime, CalleesThatNoSampleShowsComeOutOfSelfTime) {
  const SampledRun run(
      "mute:f ^f{ plt_puts{ +1ms } sys_read{ +1ms [off-cpu]{ +4ms } } }? +1s "
      "sample:f=5ms sample:f/[off-cpu]=5ms");
  EXPECT_EQ(run.Row("f").total, 10ms);
  EXPECT_EQ(run.Row("f").self, 4ms);
  EXPECT_EQ(run.Row("f").off_cpu, 5ms);
  EXPECT_TRUE(run.profile.has_kernel_time());
}

TEST(SampledTime, TimeOffTheCpuIsSelfTimeButNoSample) {
  const SampledRun run("mute:main mute:f +1s sample:main/f sample:main/f/[off-cpu]=90ms");
  EXPECT_EQ(run.Row("f").self, 100ms);
  EXPECT_EQ(run.Row("main").off_cpu, 90ms);
  EXPECT_EQ(run.Row("main").samples, 1U);
  EXPECT_EQ(run.FindRow(kOffCpuFrame), nullptr);
  EXPECT_FALSE(run.profile.has_kernel_time());
}

TEST(SampledTime, SamplesOfTheKernelAreNoTime) {
  const SampledRun run("mute:f +1s sample:f/sys_read");
  EXPECT_EQ(run.Row("f").samples, 1U);
  EXPECT_EQ(run.Row("f").total, 0ms);
}

TEST(SampledTime, NoThreadIsBusierThanTheClock) {
  const SampledRun run("mute:f +15ms sample:f sample:f sample:f @7 sample:f");
  EXPECT_EQ(run.Row("f").total, 25ms);
}

TEST(SampledTime, ACutOffSampleAddsNothingToAMeasuredFunction) {
  Catalog catalog;
  Aggregator aggregator(catalog);
  PlayScript("sampled mute:g f{ +20ms }", catalog, aggregator);
  const FunctionId f = aggregator.Snapshot().functions.at(0).function;
  const SampledFrame frames[] = {{catalog.InternMarker(kCutOffFrame)}, {f}, {0}};
  aggregator.OnSample({0, kScriptStart + 20ms, frames, 10ms});
  const Figures figures{aggregator.Snapshot()};
  EXPECT_EQ(figures.Row("g").samples, 1U);
  EXPECT_EQ(figures.Row("f").total, 20ms);
}

TEST(SampledTime, AFullTreeStillGivesEachFunctionItsFigures) {
  const SampledRun run(
      "mute:a mute:b mute:c +1s sample:a sample:a/b/c sample:a/b called:a/b/c estimate:c=70", {},
      3);
  EXPECT_EQ(run.Row("a").total, 30ms);
  EXPECT_EQ(run.Row("b").total, 20ms);
  EXPECT_EQ(run.Row("b").self, 10ms);
  EXPECT_EQ(run.Row("c").calls, 70U);
}

TEST(SampledTime, ContextAloneMakesNoNode) {
  const SampledRun run("mute:a ^a{ +1s }? f;");
  EXPECT_EQ(run.FindPath("a"), nullptr);
  EXPECT_EQ(run.FindRow("a"), nullptr);
}

TEST(EstimatedCalls, AddToTheMeasuredOnes) {
  const SampledRun run("f; f; +1us mute:f called:f estimate:f=100,80,130 estimate:f=-10,0,-20");
  EXPECT_EQ(IntervalOf(run.Row("f")), Interval(82, 92, 112));
  EXPECT_EQ(IntervalOf(run.Path("f")), Interval(82, 92, 112));
  EXPECT_EQ(IntervalOf(SampledRun("f; +1us mute:f estimate:f=-5").Row("f")), Interval(1, 1, 1));
}

TEST(EstimatedCalls, ACallInASliceIsALatencyAndALowerBound) {
  const SampledRun run("mute:f %f{ +2us } %f{ +4us } estimate:f=1,0,5");
  EXPECT_EQ(IntervalOf(run.Path("f")), Interval(2, 2, 5));
  EXPECT_EQ(run.Row("f").total, 0us);
  EXPECT_EQ(run.FindRow("f")->latency.count(), 2);
  EXPECT_EQ(run.FindRow("f")->latency.max(), 4us);
}

TEST(EstimatedCalls, CallsInSlicesStandForTheMutedOnesInPercentiles) {
  const SampledRun run(Repeated(5, "f{ +1ms }") + "mute:f %f{ +2us } estimate:f=1000");
  const Histogram& latency = run.FindRow("f")->latency;
  EXPECT_LT(latency.Quantile(0.99), 3us);
  EXPECT_EQ(latency.max(), 1ms);
}

TEST(EstimatedCalls, AFewCallsFromBeforeTheMutingGiveNoPercentiles) {
  const std::string before = Repeated(5, "f{ +1ms }") + "mute:f +1s ";
  EXPECT_EQ(SampledRun(before + "estimate:f=1000").FindRow("f")->latency.count(), 0);
  EXPECT_EQ(SampledRun(before + "estimate:f=10").FindRow("f")->latency.count(), 5);
}

const std::string kThreeCallers = "mute:f +1s sample:c/f" + Repeated(6, "called:a/f*10") +
                                  Repeated(3, "called:b/f*10") + "called:c/f*10 estimate:f=1000";

TEST(EstimatedCalls, AreSharedAmongPathsWithEnoughCallSamples) {
  const SampledRun run(kThreeCallers);
  EXPECT_EQ(IntervalOf(run.Row("f")), Interval(1000, 1000, 1000));
  EXPECT_FALSE(run.Row("f").calls_unknown);
  // Wilson's interval for 6 in 10 is from 0.3127 to 0.8318.
  EXPECT_EQ(IntervalOf(run.Path("a/f")), Interval(313, 600, 832));
  EXPECT_EQ(run.EdgeOf("b", "f").calls, 300U);
  EXPECT_EQ(run.Path("c/f").calls, 0U);
  EXPECT_TRUE(run.Path("c/f").calls_unknown && run.EdgeOf("c", "f").calls_unknown);
}

TEST(EstimatedCalls, AFilterKeepsTheShareOfItsCallSamples) {
  const SampledRun run(kThreeCallers, {.only = {NamePattern::Parse("a").value()}});
  EXPECT_EQ(IntervalOf(run.Row("f")), Interval(313, 600, 832));
  EXPECT_EQ(run.Path("a/f").calls, 600U);
  EXPECT_EQ(SampledRun(kThreeCallers, {.depth = 1}).FindRow("f"), nullptr);
}

TEST(EstimatedCalls, ARangeCutsThemDownOnce) {
  const SampledRun run("mute:f" + Repeated(4, "+500ms called:f +500ms") + "estimate:f=400",
                       {.from = Moment{3s}});
  EXPECT_EQ(IntervalOf(run.Row("f")), Interval(100, 100, 100));
}

TEST(EstimatedCalls, AnEdgeCanBeKnownThoughItsPathsAreNot) {
  const SampledRun run("mute:f called:a/g/f called:b/g/f called:c/g/f called:h/f estimate:f=100");
  EXPECT_EQ(run.EdgeOf("g", "f").calls, 75U);
  EXPECT_NE(run.FindRow("g"), nullptr);
  EXPECT_EQ(run.FindPath("a/g/f"), nullptr);
  EXPECT_EQ(run.Row("f").calls, 100U);
}

TEST(EstimatedCalls, WithoutCallSamplesTheyGoOnAnOnlyPath) {
  const std::string script = "mute:f +1s sample:a/f estimate:f=50 ";
  EXPECT_EQ(SampledRun(script).Path("a/f").calls, 50U);
  const SampledRun two(script + "sample:b/f");
  EXPECT_TRUE(two.Path("a/f").calls_unknown);
  EXPECT_EQ(two.Row("f").calls, 50U);
}

TEST(EstimatedCalls, NoEstimateIsUnknownAndAnEstimateOfZeroIsAnAnswer) {
  const SampledRun run("mute:main mute:lib_read +1s sample:main/lib_read estimate:main=0");
  EXPECT_TRUE(run.Row("lib_read").calls_unknown && run.Path("main/lib_read").calls_unknown);
  EXPECT_FALSE(run.Row("main").calls_unknown || run.Path("main").calls_unknown);
}

TEST(EstimatedCalls, WeightedCallsHaveIntervalsToo) {
  Catalog catalog;
  Aggregator aggregator(catalog);
  PlayScript("mute:f f*50; exact;" + Repeated(100, "sys_read*10;"), catalog, aggregator);
  const Figures figures{aggregator.Snapshot()};
  EXPECT_EQ(IntervalOf(figures.Row("f")), Interval(25, 50, 100));
  EXPECT_EQ(IntervalOf(figures.Row("exact")), Interval(1, 1, 1));
  EXPECT_EQ(IntervalOf(figures.Row("sys_read")), Interval(822, 1000, 1216));
}

TEST(MutedThreads, EachTakesItsShare) {
  Catalog catalog;
  ThreadProfiles threads(catalog);
  PlayScript(
      "sampled mute:f mute:g +1s @7 sample:f/g=30ms called:f*3 @8 sample:f/g called:f "
      "estimate:f=400 estimate:g=9",
      catalog, threads);
  const std::vector<Profile> profiles = threads.Snapshot();
  ASSERT_EQ(profiles.size(), 2U);
  const Figures busier{profiles[0]};
  EXPECT_EQ(busier.Row("f").total, 30ms);
  EXPECT_EQ(busier.Row("f").calls, 300U);
  EXPECT_EQ(Figures{profiles[1]}.Row("f").calls, 100U);
  EXPECT_TRUE(busier.Row("g").calls_unknown);
}

TEST(MutedRecentCalls, KeepTheLatestSamplesAndEstimates) {
  Catalog catalog;
  RecentCalls recent(catalog, 10s);
  PlayScript("sampled mute:f" + Repeated(3, "+10s sample:f=1s called:f estimate:f=5 progress"),
             catalog, recent);
  const Figures figures{recent.Snapshot()};
  EXPECT_EQ(figures.Row("f").total, 1s);
  EXPECT_EQ(figures.Row("f").calls, 5U);
}

TEST(MutedComparison, ComparesSampledTimeAndAllEstimatedCalls) {
  const SampledRun before("mute:f +1s sample:c/f=4ms");
  const SampledRun after(kThreeCallers);
  const Comparison comparison = Compare(before.profile, after.profile, std::nullopt).value();
  EXPECT_EQ(comparison.weight, Weight::kTime);
  const auto change = std::ranges::find_if(comparison.functions, [&](const Change& each) {
    return comparison.catalog.function(each.function).name == "f";
  });
  EXPECT_EQ(Duration(change->before.self), 4ms);
  EXPECT_EQ(Duration(change->after.self), 10ms);
  EXPECT_EQ(change->after.calls, 1000U);
  EXPECT_TRUE(change->estimated);
}

// Takes out all but the spans, so that what is left is what was measured.
class SpansOnly final : public EventStage {
 public:
  using EventStage::EventStage;
  void OnSample(const Sample& /*sample*/) override {}
  void OnCallSample(const CallSample& /*sample*/) override {}
  void OnEstimate(const Estimate& /*estimate*/) override {}
};

TEST(SampledTime, InAnyRunChildrenFitTheirParentsAndMeasuredTimeIsKept) {
  size_t exact_with_sampled_callees = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Catalog catalog;
    Aggregator all(catalog);
    Aggregator spans(catalog);
    SpansOnly spans_only(spans);
    PlayRandomStream(seed, 500, catalog, all, true);
    PlayRandomStream(seed, 500, catalog, spans_only, true);
    const Profile fitted = all.Snapshot();
    const Profile measured = spans.Snapshot();

    std::vector<NodeId> same(measured.nodes.size());
    for (NodeId id = 1; id < measured.nodes.size(); ++id) {
      const Node& node = measured.nodes[id];
      const std::vector<NodeId>& siblings = fitted.nodes[same[node.parent]].children;
      const auto twin = std::ranges::find_if(
          siblings, [&](NodeId each) { return fitted.nodes[each].function == node.function; });
      // A path that has only calls in slices may turn out to have no known count.
      if (twin == siblings.end() && node.measures.total == 0ns) continue;
      ASSERT_NE(twin, siblings.end());
      const Measures& now = fitted.nodes[same[id] = *twin].measures;
      EXPECT_GE(now.total, node.measures.total);
      if (node.measures.estimated || node.measures.calls == 0) continue;
      EXPECT_EQ(now.total, node.measures.total);
      EXPECT_EQ(now.calls, node.measures.calls);
      exact_with_sampled_callees += now.self < node.measures.self ? 1 : 0;
    }

    std::map<FunctionId, uint64_t> on_paths;
    for (const Node& node : fitted.nodes) {
      Duration children{};
      for (const NodeId child : node.children) children += fitted.nodes[child].measures.total;
      EXPECT_EQ(node.measures.self + children, node.measures.total);
      EXPECT_GE(node.measures.self, 0ns);
      EXPECT_LE(node.measures.off_cpu, node.measures.total);
      on_paths[node.function] += node.measures.calls;
    }
    for (const FunctionProfile& row : fitted.functions) {
      EXPECT_GE(row.measures.calls, on_paths[row.function]);
    }
  }
  EXPECT_GT(exact_with_sampled_callees, 100U);
}

}  // namespace
}  // namespace bg
