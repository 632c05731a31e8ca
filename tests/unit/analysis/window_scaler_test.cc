#include "userspace/analysis/stacks/window_scaler.h"

#include <gtest/gtest.h>

#include "tests/support/call_script.h"
#include "tests/support/stream_log.h"

namespace bg {
namespace {

// The script starts with a window open. Its first "progress" ends that, and its second weighs it.
class WindowDriver final : public EventStage {
 public:
  WindowDriver(WindowScaler& scaler, float weight)
      : EventStage(static_cast<EventSink&>(scaler)), scaler_(scaler), weight_(weight) {}

  void OnProgress(const Progress& progress) override {
    if (std::exchange(is_open_, !is_open_)) return scaler_.EndWindow(start_);
    scaler_.Weigh(weight_, start_ = progress.time);
  }

 private:
  WindowScaler& scaler_;
  const float weight_;
  Timestamp start_ = kScriptStart;
  bool is_open_ = true;
};

struct WeighedScript {
  WeighedScript(std::string_view script, float weight) {
    WindowScaler scaler(log);
    WindowDriver driver(scaler, weight);
    PlayScript(script, catalog, driver);
  }

  Catalog catalog;
  StreamLog log{catalog};
};

std::string Weighed(std::string_view script, float weight) {
  return WeighedScript(script, weight).log.words;
}

TEST(WindowWeights, AMutedCallBelowAnExactOneStandsForThatCallersOtherCalls) {
  EXPECT_EQ(Weighed("mute:hot f{ hot; hot; } progress f; f; progress", 50),
            "f{ hot*3; hot*3; } f; f;");
}

TEST(WindowWeights, ElsewhereItTakesTheWindowsWeightOnceAtEveryDepth) {
  EXPECT_EQ(Weighed("mute:hot ^main{ hot{ hot; } progress +1ms progress }", 50),
            "^main{ hot*50{ hot*50; } }");
}

TEST(WindowWeights, ACallThatOutlastsTheWindowStandsForItself) {
  EXPECT_EQ(Weighed("mute:hot hot{ progress }? progress", 50), "hot{ }?");
}

TEST(WindowWeights, CallersThatAWindowMissedAreMadeUpForByTheNext) {
  EXPECT_EQ(Weighed("mute:hot progress f; f; progress f{ hot; } progress f; progress", 50),
            "f; f; f{ hot*4; } f;");
}

TEST(WindowWeights, AWindowThatIsNeverWeighedLosesNoCall) {
  EXPECT_EQ(Weighed("mute:hot f{ hot(1){ }=2 } progress f;", 50), "f{ hot(1){ }=2 } f;");
}

TEST(WindowWeights, EstimatedTimeIsNoMoreThanHasPassed) {
  const WeighedScript run("mute:hot hot{ +100us } progress +900us progress", 50);
  // Of 100 us, 20 us remain, and 50 times that is the period.
  const std::string& exit = run.log.lines.at(run.log.lines.size() - 2);
  EXPECT_NEAR(std::stod(exit.substr(exit.find("} ") + 2)), 80'000, 2) << exit;
}

}  // namespace
}  // namespace bg
