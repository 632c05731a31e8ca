#include "userspace/plan/partial_plan.h"

#include <random>

#include "tests/support/plan_rules.h"
#include "tests/unit/symbolizer/fixtures.h"
#include "userspace/plan/planned_file.h"

namespace bg {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr PlanningBounds kAllIsSmall{.largest_whole = 1 << 30, .code_left = 1 << 30};
constexpr PlanningBounds kAllIsLarge{};

class PartialPlans : public WithFixtures {
 protected:
  // `popular` has 20 callers, and `rare` one.
  void BuildLibrary() {
    std::string code = R"(
      #define F __attribute__((noipa, visibility("hidden")))
      volatile int v;
      F static int popular(int x) { return x + v; }
      F static int rare(int x) { return x * v; }
      F int target(int x) { return rare(x) + 1; }
      F int jumper(int x) { return target(rare(x) + 1); }
    )";
    for (int index = 0; index < 20; ++index)
      code += "F int caller" + std::to_string(index) + "(int x) { return popular(x) + 1; }\n";
    Write("code.c", code);
    Shell("gcc -O2 -w -fPIC -shared -nostdlib code.c -o code.so");
    binary_ = Load("code.so");
  }

  FilePlan PlanWithin(PlanningBounds bounds) {
    return PlanWithinBounds({{binary_}}, {}, selection_, options_, bounds)[0];
  }
  FilePlan With(const FilePlan& plan, const std::string& name, size_t most_sites = 1000) {
    return Extended(plan, {&SymbolNamed(*binary_, name)}, selection_, options_, most_sites);
  }
  static std::vector<std::string> Names(const FilePlan& plan, const std::vector<uint32_t>& ids) {
    std::vector<std::string> names;
    names.reserve(ids.size());
    for (const uint32_t id : ids) names.push_back(plan.NameOf(id));
    return names;
  }

  std::shared_ptr<const Binary> binary_;
  Selection selection_;
  PlanOptions options_;
};

TEST_F(PartialPlans, AFileIsPlannedWholeWhileTheBoundsLast) {
  BuildLibrary();
  const uint64_t code = PlannedCodeOf(PlanWithin(kAllIsSmall));
  PlanningBounds bounds{.largest_whole = code, .code_left = code + 7};
  const std::vector<FilePlan> plans = PlanWithinBounds({{binary_}, {binary_}}, {}, {}, {}, bounds);
  EXPECT_EQ(plans[0].plan.origins.size(), 24);
  EXPECT_EQ(plans[0].deferred, nullptr);
  EXPECT_THAT(plans[1].plan.probes.sites, IsEmpty());
  EXPECT_NE(plans[1].deferred, nullptr);
  EXPECT_EQ(bounds.code_left, 7);
  EXPECT_NE(PlanWithin({.largest_whole = code - 1, .code_left = code}).deferred, nullptr);
}

TEST_F(PartialPlans, OfALargeFileOnlyWhatIsPinnedIsPlannedAtOnce) {
  BuildLibrary();
  selection_.pinned = {*ProbePattern::Parse("target")};
  const FilePlan plan = PlanWithin(kAllIsLarge);
  ASSERT_EQ(plan.plan.origins.size(), 1);
  EXPECT_EQ(plan.NameOf(0), "target");
  EXPECT_EQ(BrokenRule(*binary_, plan.plan), "");
  ASSERT_NE(plan.deferred, nullptr);
  EXPECT_EQ(plan.deferred->size(), 23);
  EXPECT_TRUE(DeferredFunctionAround(plan, SymbolNamed(*binary_, "rare").address + 1));
  EXPECT_FALSE(DeferredFunctionAround(plan, SymbolNamed(*binary_, "target").address));
}

TEST_F(PartialPlans, APinnedFunctionThatIsPlannedAloneReliesOnNoOther) {
  BuildLibrary();
  selection_.pinned = {*ProbePattern::Parse("jumper")};
  const FilePlan together = PlanWithin(kAllIsSmall);
  EXPECT_THAT(Names(together, PinnedFunctions(together, selection_)), testing::Contains("target"));

  PlanningBounds bounds = kAllIsSmall;
  bounds.isolates_pinned = true;
  const FilePlan apart = PlanWithin(bounds);
  EXPECT_THAT(Names(apart, PinnedFunctions(apart, selection_)), ElementsAre("jumper"));
  EXPECT_EQ(apart.plan.origins.size(), together.plan.origins.size());
  EXPECT_EQ(BrokenRule(*binary_, apart.plan), "");
}

TEST_F(PartialPlans, TheCallersOfAFunctionThatHasManyAreNotDecoded) {
  BuildLibrary();
  const FilePlan plan = With(With(PlanWithin(kAllIsLarge), "popular"), "rare");
  ASSERT_EQ(plan.plan.origins.size(), 2);
  EXPECT_TRUE(plan.plan.origins[0].has_unknown_callers);
  EXPECT_FALSE(plan.plan.origins[1].has_unknown_callers);

  const std::vector<WantedFunction> wanted = {{&SymbolNamed(*binary_, "popular")}};
  for (const size_t most : {19, 20}) {
    const Plan alone = Planner(*binary_, wanted, {.limits = {.most_callers = most}}).Finish({});
    EXPECT_EQ(alone.origins.at(0).has_unknown_callers, most < 20);
  }
}

TEST_F(PartialPlans, APartForWhichThereIsNoRoomIsLeftOut) {
  BuildLibrary();
  const FilePlan first = With(PlanWithin(kAllIsLarge), "rare");
  EXPECT_EQ(With(first, "popular", first.plan.probes.sites.size()).plan.origins.size(), 1);
  EXPECT_EQ(With(first, "popular").plan.origins.size(), 2);
}

// Each site keeps its place and its actions, and each function its sites.
void ExpectKept(const Plan& before, const Plan& after) {
  for (uint32_t id = 0; id < before.origins.size(); ++id) {
    ASSERT_EQ(after.origins[id].symbol, before.origins[id].symbol);
    ASSERT_EQ(after.probes.functions[id].sites, before.probes.functions[id].sites);
  }
  for (size_t index = 0; index < before.probes.sites.size(); ++index) {
    const Site& site = before.probes.sites[index];
    ASSERT_EQ(after.probes.sites[index].address, site.address);
    ASSERT_TRUE(std::ranges::includes(after.probes.sites[index].actions, site.actions));
  }
}

TEST_F(PartialPlans, AMergedPlanOfSqliteKeepsItsNumbersAndObeysTheRules) {
  Shell("gcc -O2 $SOURCES/../sqlite_job.c -l:libsqlite3.a -lm -o job");
  binary_ = Load("job");
  options_.share_probes = false;
  FilePlan plan = PlanWithin(kAllIsLarge);
  ASSERT_NE(plan.deferred, nullptr);
  std::vector<const Symbol*> symbols = *plan.deferred;
  std::ranges::shuffle(symbols, std::mt19937(1));
  constexpr ptrdiff_t kPart = 150;
  for (auto first = symbols.begin(); first < symbols.begin() + 4 * kPart; first += kPart) {
    FilePlan next = Extended(plan, {first, first + kPart}, selection_, options_, SIZE_MAX);
    ASSERT_GT(next.plan.origins.size(), plan.plan.origins.size() + kPart / 2);
    ASSERT_EQ(BrokenRule(*binary_, next.plan), "");
    ExpectKept(plan.plan, next.plan);
    plan = std::move(next);
  }
  const ProbePlan& probes = plan.plan.probes;
  std::set<Address> addresses;
  for (uint32_t site = 0; site < probes.sites.size(); ++site) {
    ASSERT_TRUE(addresses.insert(probes.sites[site].address).second);
    for (const Action& action : probes.sites[site].actions) {
      if (action.kind == ActionKind::kUnwind) continue;
      ASSERT_THAT(probes.functions[action.function].sites, testing::Contains(site));
    }
  }
  for (uint32_t id = 0; id < probes.functions.size(); ++id)
    ASSERT_EQ(probes.FunctionAround(plan.plan.origins[id].symbol->address), id);
}

}  // namespace
}  // namespace bg
