// The replay and the timelines of a run whose muted functions are sampled.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "exporters/chrome.h"
#include "exporters/html_report.h"
#include "tests/unit/exporters/text_views.h"

namespace bg {
namespace {

// The lines between the heading and the legend.
std::string ReplayedLines(const std::string& script) {
  const std::string replay = TextViews(script).replay;
  const size_t start = replay.find('\n', 1);
  return replay.substr(start, replay.find("\n#", start) + 1 - start);
}

TEST(SampledReplay, GivesMutedCallersNoDuration) {
  EXPECT_EQ(ReplayedLines("sampled mute:main mute:loop mute:get ^main{ " +
                          TimesOver(3, "^loop{ %get{ +2us } +7ms }?") +
                          "^loop{ ^get{ }? }? rare{ +1us }"),
            R"(
            [    100] | main() { /* muted */
            [    100] |   loop() { /* muted */
   2.000 us [    100] |     get(); /* timed while muted */
            [    100] |   } /* loop */
   4.000 us [    100] |   /* the same 2 more times, at most 2.000 us each */
   1.000 us [    100] |   rare();
            [    100] | } /* main */
)");
}

TEST(SampledReplay, ListsThePathsSampledInASlowCall) {
  EXPECT_EQ(ReplayedLines("sampled mute:find mute:hash mute:lock f{ +90ms sample:f/find/hash "
                          "sample:f/lock/[off-cpu]=50ms sample:f/find/hash sample:f } "
                          "f{ +40ms sample:f/find=40ms }"),
            R"(
            [    100] | f() {
     ~50 ms [    100] |   /* sampled: lock [off-cpu] */
     ~20 ms [    100] |   /* sampled: find > hash */
     ~10 ms [    100] |   /* sampled: f */
  90.000 ms [    100] | } /* f */
            [    100] | f() {
     ~40 ms [    100] |   /* sampled: find */
  40.000 ms [    100] | } /* f */
)");
}

TEST(SampledReplay, SumsUpOtherSamplesOnceASecondAndALongWaitOnce) {
  EXPECT_EQ(
      ReplayedLines(
          "sampled mute:main mute:a mute:b mute:wait " +
          TimesOver(
              50,
              "sample:main/a +10ms sample:main/a +10ms sample:main/a +10ms sample:main/b +10ms") +
          TimesOver(30, "sample:main/wait/[off-cpu]=1s +1s progress")),
      R"(
   ~1.00  s [    100] | /* sampled: 75% a, 25% b */
   ~1.00  s [    100] | /* sampled: 75% a, 25% b */
   ~30.0  s [    100] | /* sampled: 100% wait [off-cpu] */
)");
}

TEST(SampledReplay, ASampleDoesNotKeepAShortCallFromFolding) {
  EXPECT_EQ(ReplayedLines("sampled mute:g f{ +1us } f{ +1us sample:f/g } f{ +1us }"), R"(
   1.000 us [    100] | f();
   2.000 us [    100] | /* the same 2 more times, at most 1.000 us each */
     ~10 ms [    100] | /* sampled: 100% g */
)");
}

TEST(SampledReplay, IsThatOfAnExactRunIfNothingWasMuted) {
  const std::string script = "^main{ f{ +20ms sample:main/f } sample:main }";
  EXPECT_EQ(TextViews("sampled " + script).replay, TextViews(script).replay);
}

TEST(SampledTimeline, DrawsMutedCallersAroundTheirCallsAndMarksOnlyChanges) {
  Catalog catalog;
  Output output;
  PlayScript("sampled mute:main mute:get +1us ^main{ %get{ +2us } +9ms }? unmute:get", catalog,
             *MakeChromeWriter(catalog, output));
  const auto trace = nlohmann::json::parse(output.text());
  std::string events;
  for (const auto& event : trace["traceEvents"]) {
    if (event["ph"] == "M") continue;
    events +=
        fmt::format("\n{} {} {} {}", event["ts"].get<double>(), event["ph"].get<std::string>(),
                    event["name"].get<std::string>(), event.value("args", nlohmann::json()).dump());
  }
  EXPECT_EQ(events, R"(
1 B main {"muted":"shown only as a caller; its length is not known"}
1 B get {"muted":"one of the few calls that were timed"}
3 E get null
3 E main null
9003 i [unmuted] {"detail":"get"})");
}

TEST(SampledTimeline, RandomRunsGiveAWholePageAndBalancedBraces) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    Catalog catalog;
    Output replay;
    Aggregator aggregator(catalog);
    ThinnedTimeline timeline(catalog);
    ReplayPrinter printer(catalog, {}, replay);
    Tee views(timeline, printer);
    Tee all(aggregator, views);
    PlayRandomStream(seed, 1500, catalog, all, /*sampled=*/true);
    EXPECT_EQ(std::ranges::count(replay.text(), '{'), std::ranges::count(replay.text(), '}'));
    Output output;
    WriteHtmlReport(aggregator.Snapshot(), timeline, nullptr, output);
    const std::string& page = output.text();
    const size_t start = page.find("{\"flames\"");
    EXPECT_TRUE(nlohmann::json::accept(page.substr(start, page.find("</script>") - start))) << seed;
  }
}

}  // namespace
}  // namespace bg
