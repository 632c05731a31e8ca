#include "userspace/tui/browser.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/support/call_script.h"
#include "userspace/analysis/aggregation/aggregator.h"
#include "userspace/analysis/tee.h"
#include "userspace/base/text.h"

namespace bg {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

struct BrowsedStream {
  explicit BrowsedStream(size_t kept = 500) : slowest(kept) {}

  // Each script is merged afresh, as a live run's next snapshot would be.
  void Show(std::string_view script) {
    Aggregator aggregator(catalog);
    Tee both(aggregator, slowest);
    PlayScript(script, catalog, both);
    browser.Show(aggregator.Snapshot(), true);
  }

  void Type(std::string_view keys) {
    for (const char key : keys) browser.OnKey(key);
  }

  std::string Screen(bool only_cursor = false) {
    std::string text;
    for (const ScreenLine& line : browser.Render({80, 24})) {
      if (only_cursor && !line.inverted) continue;
      for (const Stretch& stretch : line.stretches) text += stretch.text;
      if (!only_cursor) text += '\n';
    }
    return text;
  }

  Catalog catalog;
  SlowestCalls slowest;
  Browser browser{catalog, slowest};
};

TEST(Browser, KeepsTheCursorAndTheFoldsWhenALiveRunReordersTheRows) {
  BrowsedStream stream;
  stream.Show("main{ first{ +9us } second{ inner{ +5us } } }");
  stream.Type("jj\n");
  EXPECT_THAT(stream.Screen(true), EndsWith("▸ second"));
  stream.Show("main{ first{ +9us } third{ +20us } second{ inner{ +50us } } }");
  EXPECT_THAT(stream.Screen(true), EndsWith("▸ second"));
  stream.Type("j");
  EXPECT_THAT(stream.Screen(true), EndsWith("third"));
}

TEST(Browser, UnfoldsTheCpuTimeBesideAWaitAndMarksEstimates) {
  BrowsedStream stream;
  stream.Show(
      "sampled mute:main mute:wait mute:get mute:hash +4s sample:main/get/hash=30ms "
      "sample:main/wait/[off-cpu]=3s estimate:get=105021,102000,108100");
  EXPECT_THAT(stream.Screen(), HasSubstr("~30 ms    ~105,000  │ ▾ get\n"));
  EXPECT_THAT(stream.Screen(), HasSubstr("~30 ms           ?  │ │ · hash\n"));
}

TEST(Browser, GivesAMutedCallerInsideTheSlowestCallNoTimes) {
  BrowsedStream stream;
  stream.Show("sampled mute:between f{ ^between{ g{ +5us } +9us }? }");
  stream.Type("wj");
  EXPECT_THAT(stream.Screen(true), testing::MatchesRegex("[^0-9]* between \\(muted\\)"));
}

TEST(Browser, GoesFromAFunctionToItsWeightiestPath) {
  BrowsedStream stream;
  stream.Show("main{ +1s a{ leaf{ +1us } } b{ leaf{ +7us } } }");
  stream.Type("2/leaf\ng");
  EXPECT_THAT(stream.Screen(true), HasSubstr("7.000 us"));
  stream.Type("h");
  EXPECT_THAT(stream.Screen(true), EndsWith("▾ b"));
}

TEST(Browser, ShowsTheLongestCallsInsideACrowdedOneAndSaysSo) {
  BrowsedStream stream(4);
  std::string crowd;
  for (int count = 0; count < 50; ++count) crowd += "tick{ +1us } ";
  stream.Show("job{ +1us } job{ " + crowd + "outer{ culprit{ +1ms } } " + crowd + "}");
  stream.Type("w");
  EXPECT_THAT(stream.Screen(), HasSubstr("of the 102 calls inside it"));
  stream.Type("/culprit\n");
  EXPECT_THAT(stream.Screen(true), EndsWith("1.000 ms  │ │ · culprit"));
}

TEST(Browser, FillsAnyScreenWithPrintableTextWhateverIsTyped) {
  const int keys[] = {'1',     '2',      '3',  '?',        'j',           'j',         'k',
                      'h',     'l',      '\n', '\t',       'e',           'c',         's',
                      'r',     'w',      'g',  '/',        'f',           'n',         'N',
                      kEndKey, kHomeKey, 0xc3, kEscapeKey, kBackspaceKey, kPageDownKey};
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    BrowsedStream stream(3);
    Aggregator aggregator(stream.catalog);
    Tee both(aggregator, stream.slowest);
    PlayRandomStream(seed, seed * 20, stream.catalog, both);
    std::mt19937_64 random(seed);
    for (int step = 0; step < 300; ++step) {
      if (step % 100 == 0) stream.browser.Show(aggregator.Snapshot(), seed % 2 == 0);
      ASSERT_TRUE(stream.browser.OnKey(keys[random() % std::size(keys)]));
      const ScreenSize size{random() % 130, random() % 30};
      const std::vector<ScreenLine> lines = stream.browser.Render(size);
      ASSERT_EQ(lines.size(), size.rows);
      for (const ScreenLine& line : lines) {
        for (const Stretch& stretch : line.stretches) {
          ASSERT_EQ(Printable(stretch.text), stretch.text);
        }
      }
    }
  }
}

}  // namespace
}  // namespace bg
