#include "userspace/serve/status_page.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/call_script.h"
#include "userspace/analysis/aggregation/aggregator.h"

namespace bg {
namespace {

TEST(StatusPageText, ListsMutedFunctionsWithWhatIsKnownOfThem) {
  Catalog catalog;
  Aggregator aggregator(catalog);
  PlayScript(
      "sampled mute:get mute:hash +1s sample:get/hash=30ms sample:get=90ms "
      "estimate:get=105021,102000,108100",
      catalog, aggregator);
  Output page;
  WriteStatusPage({.recent = std::make_shared<Profile>(aggregator.Snapshot())}, page);
  EXPECT_THAT(page.text(),
              testing::HasSubstr("<td>get<td>app<td>~105,000 ±3%<td>~90 ms<td>~120 ms<td>–<td>–\n"
                                 "<tr><td>hash<td>app<td>?<td>~30 ms<td>~30 ms<td>–<td>–\n"));
}

}  // namespace
}  // namespace bg
