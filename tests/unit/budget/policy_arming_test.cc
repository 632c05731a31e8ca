// Which functions the policy plans, arms and mutes, and how it bears what goes wrong.
#include "tests/unit/budget/servers.h"

namespace bg {
namespace {

using namespace std::chrono_literals;

TEST(PolicyArming, AQuietSmallTargetIsExactAndIsNeverSampled) {
  Simulation run(Server(50));
  run.FinishAt(10s);
  for (const SimulatedFunction& function : run.world().target().functions) {
    const World::Record& record = run[function.name];
    EXPECT_TRUE(record.is_exact && record.slices == 0 && !record.has_estimate) << function.name;
  }
  EXPECT_EQ(run.world().totals().samples, 0);
  EXPECT_TRUE(run.policy().is_exact());
  EXPECT_EQ(run.policy().partly_watched_functions(), 0);
}

TEST(PolicyArming, OnABusyTargetWhatIsRareIsExactFromTheStart) {
  Simulation run(Server(20'000));
  run.FinishAt(2s);
  EXPECT_TRUE(run["log"].is_exact && run["fail"].is_exact);
  for (const char* name : kMainFunctions) EXPECT_EQ(run[name].armings, 0) << name;
}

// A quiet server with a second thread, which can scan a million keys in a tenth of a second.
Target ServerWithScan() {
  Target target = Server(10);
  target.Add({"match", target.AddLoop("scanner", 0), 1, 100ns});
  return target;
}

void Scan(Simulation& run, Duration from, Duration to) {
  run.ChangeAt(from, [](Target& target) { target.loops[1].rate = kFlatOut; });
  run.ChangeAt(to, [](Target& target) { target.loops[1].rate = 0; });
}

TEST(PolicyArming, ABurstMutesTheHotFunctionAloneAndIsDelayedOnlyALittle) {
  for (uint32_t seed = 1; seed <= 20; ++seed) {
    SCOPED_TRACE(seed);
    Simulation run(ServerWithScan(), seed);
    const Duration start = 1s + seed * 10ms;
    Scan(run, start, start + 100ms);
    run.RunUntil(start);
    const double before = run.world().totals().hit_seconds;
    run.RunUntil(start + 100ms);
    EXPECT_LT(run.world().totals().hit_seconds - before, 0.02);
    EXPECT_FALSE(run.IsArmed("match"));
    run.FinishAt(2s);
    for (const char* name : kMainFunctions) EXPECT_TRUE(run[name].is_exact) << name;
    EXPECT_TRUE(run.FiguresOf("match").holds_truth()) << run.FiguresOf("match");
  }
}

// Each report calls 2,000 functions once, and their probes cost a little more than a burst may.
TEST(PolicyArming, OneRequestThroughManyFunctionsMutesNoneButASteadyStreamDoes) {
  for (const Duration length : {50ms, 3000ms}) {
    Target target = Server(10);
    const FunctionKey report = target.AddLoop("reporter", 0);
    for (int part = 0; part < 2000; ++part) target.Add({std::to_string(part), report, 1, 100ns});
    Simulation run(target);
    run.ChangeAt(1s, [](Target& changed) { changed.loops[1].rate = 30; });
    run.ChangeAt(1s + length, [](Target& changed) { changed.loops[1].rate = 0; });
    run.RunUntil(1s + length + 100ms);
    EXPECT_EQ(run.policy().is_exact(), length == 50ms);
  }
}

TEST(PolicyArming, AFunctionThatHasCooledIsArmedAgainAndSamplingStops) {
  Simulation run(ServerWithScan());
  Scan(run, 1s, 2s);
  run.RunUntil(2s);
  EXPECT_FALSE(run.IsArmed("match"));
  EXPECT_TRUE(run.world().is_partial());
  run.RunUntil(7s);
  EXPECT_TRUE(run.IsArmed("match"));
  EXPECT_FALSE(run.world().is_partial());
  EXPECT_TRUE(run.world().is_at_rest());
  run.FinishAt(8s);
  EXPECT_EQ(run.policy().partly_watched_functions(), 1);
  EXPECT_TRUE(run.FiguresOf("match").holds_truth()) << run.FiguresOf("match");
}

TEST(PolicyArming, AFunctionThatKeepsBurstingIsArmedLessAndLessOften) {
  Simulation run(ServerWithScan());
  for (Duration time = 1s; time < 30s; time += 2s) Scan(run, time, time + 30ms);
  run.FinishAt(30s);
  EXPECT_LE(run["match"].armings, 6);
}

TEST(PolicyArming, NothingOutsideAPinnedFunctionIsArmedOrSliced) {
  Target target = Server(5'000);
  target["execute"].is_pinned = true;
  target.Add({"evict", target.KeyOf("lookup"), 0.001, 1us});
  Simulation run(target, 1, {.only_below_pinned = true});
  run.FinishAt(4s);
  for (const char* name : {"main", "handle", "parse", "token", "reply", "log", "fail"})
    EXPECT_EQ(run[name].armings + run[name].slices, 0) << name;
  EXPECT_TRUE(run["execute"].is_exact && !run["execute"].has_estimate);
  EXPECT_TRUE(run.IsArmed("evict"));
  ExpectCountsWithin(run, 0.05, std::array{"lookup", "compare"});
}

TEST(PolicyArming, ALargeFileIsPlannedOnlyWhereItRuns) {
  Target target = Server(20'000);
  const FunctionKey first_idle = target.functions.size();
  FunctionKey caller = target.KeyOf("fail");
  for (int index = 0; index < 100; ++index) caller = target.Add({"idle", caller});
  target.large_files = {0};
  Simulation run(target);
  run.FinishAt(4s);
  ExpectCountsWithin(run, 0.1);
  EXPECT_TRUE(run.IsArmed("log") && run.IsArmed("fail"));
  for (FunctionKey key = first_idle; key < target.functions.size(); ++key)
    ASSERT_EQ(run.world().record(key).state, World::Record::State::kUnplanned);
  EXPECT_EQ(run.policy().partly_watched_functions(), target.functions.size());
}

TEST(PolicyArming, WorkThatBeginsLaterDoesNotWaitForTheNextRoundOfPlanning) {
  Target target = Server(20'000);
  // Planning these puts the next round seconds away.
  for (int index = 0; index < 750; ++index) target.Add({"rare", target.KeyOf("handle"), 0});
  target.Add({"report", target.Add({"new_kind", target.KeyOf("reply"), 0, 1us}), 1, 10us});
  target.large_files = {0};
  Simulation run(target);
  run.ChangeAt(600ms, [](Target& changed) { changed["new_kind"].calls = 1; });
  run.FinishAt(1500ms);
  EXPECT_NEAR(run.FiguresOf("report").error(), 0, 0.2) << run.FiguresOf("report");
}

TEST(PolicyArming, WithNoUseForEstimatesThereAreNoneAndNothingIsTimed) {
  Simulation run(Server(20'000), 1, {.wants_estimates = false});
  run.FinishAt(2s);
  for (const char* name : kMainFunctions)
    EXPECT_TRUE(!run[name].has_estimate && run[name].timings == 0) << name;
}

TEST(PolicyFaults, ARefusedFunctionIsGivenUpAndTheOthersAreStillCounted) {
  for (const char* refused : {"token", "log"}) {
    SCOPED_TRACE(refused);
    Target target = Server(20'000);
    target[refused].is_refused = true;
    Simulation run(target);
    run.FinishAt(3s);
    EXPECT_EQ(run[refused].refusals, 1);
    EXPECT_FALSE(run[refused].has_estimate);
    ExpectCountsWithin(run, 0.1, std::array{"handle", "parse", "lookup", "compare"});
  }
}

TEST(PolicyFaults, WhileLinksFailNothingIsMadeUp) {
  Target target = Server(20'000);
  target.links_fail = true;
  Simulation run(target);
  run.FinishAt(2s);
  EXPECT_GT(run.world().totals().failed_links, 0);
  for (const char* name : kMainFunctions) EXPECT_FALSE(run[name].has_estimate) << name;
  EXPECT_EQ(run.policy().muted_functions(), target.functions.size());
}

TEST(PolicyFaults, CountingGoesOnOnceLinksWorkAgain) {
  Simulation run(Server(kFlatOut));
  run.ChangeAt(1s, [](Target& target) { target.links_fail = true; });
  run.ChangeAt(2s, [](Target& target) { target.links_fail = false; });
  run.FinishAt(4s);
  EXPECT_GT(run.world().totals().failed_links, 0);
  ExpectCountsWithin(run, 0.1);
}

// The world fails the test if a function of that file is named again.
TEST(PolicyFaults, AFileMayGoWhileSlicesAreOpenInIt) {
  // The first plugin holds leaves alone, and the second the reference too.
  for (const auto& plugin :
       {std::vector{"lookup", "compare"}, std::vector{"handle", "execute", "lookup", "compare"}}) {
    SCOPED_TRACE(plugin[0]);
    Target target = Server(5'000);
    for (const char* name : plugin) target[name].file = 1;
    Simulation run(target);
    run.RunUntil(1500ms);
    while (!run.world().IsSliced(1) && run.elapsed() < 2s) run.Step();
    ASSERT_TRUE(run.world().IsSliced(1));
    run.RemoveFile(1);
    EXPECT_FALSE(run.world().IsSliced(1));
    ExpectCountsWithin(run, 0.1, plugin);
    run.FinishAt(4s);
    ExpectCountsWithin(run, 0.1, std::array{"parse", "token", "reply"});
  }
}

}  // namespace
}  // namespace bg
