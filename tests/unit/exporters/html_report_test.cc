#include "exporters/html_report.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "tests/support/call_script.h"
#include "userspace/analysis/aggregation/aggregator.h"
#include "userspace/analysis/tee.h"

namespace bg {
namespace {

using std::chrono::microseconds;

struct ExplainedPage {
  explicit ExplainedPage(const ReportExplanation* explanation) {
    Catalog catalog;
    Aggregator aggregator(catalog);
    ThinnedTimeline timeline(catalog);
    Tee both(aggregator, timeline);
    PlayScript("main{ +5us handle{ +40us } }", catalog, both);
    Output output;
    WriteHtmlReport(aggregator.Snapshot(), timeline, explanation, output);
    text = output.text();
    const size_t start = text.find("{\"flames\"");
    data = nlohmann::json::parse(text.substr(start, text.find("</script>") - start));
  }

  std::string text;
  nlohmann::json data;
};

TEST(HtmlReport, HasNoExplanationUnlessGivenOne) {
  EXPECT_TRUE(ExplainedPage(nullptr).data.at("explanation").is_null());
}

TEST(HtmlReport, KeepsTheLinesOfAnExampleAndPlacesItOnTheTimelinesClock) {
  const ReportExplanation explanation{.paragraphs = {"One call was slow.", "It waited."},
                                      .example = "handle() {\n\n  wait();\n}\n",
                                      .start = kScriptStart + microseconds(5),
                                      .duration = microseconds(40)};
  const ExplainedPage page(&explanation);
  EXPECT_EQ(page.data["explanation"], nlohmann::json::parse(R"({
      "paragraphs": ["One call was slow.", "It waited."],
      "example": ["handle() {", "", "  wait();", "}"], "start": 5000, "duration": 40000})"));
  const auto& handle = page.data["timeline"]["lanes"][0]["rows"][1]["blocks"];
  EXPECT_EQ(handle[0], 5000);
  EXPECT_EQ(handle[1], 40000);
}

TEST(HtmlReport, KeepsTheTextOfAnExplanationInert) {
  const std::string hostile = "</script><img src=x>\x1b\xff\"";
  const ReportExplanation explanation{.paragraphs = {hostile}, .example = hostile};
  const ExplainedPage page(&explanation);
  EXPECT_THAT(page.text, testing::Not(testing::HasSubstr("<img")));
  const nlohmann::json printable = {R"(</script><img src=x>\x1b\xff")"};
  EXPECT_EQ(page.data["explanation"]["paragraphs"], printable);
  EXPECT_EQ(page.data["explanation"]["example"], printable);
}

}  // namespace
}  // namespace bg
