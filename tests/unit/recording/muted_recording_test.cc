// What format version 2 adds, for runs that sample their muted functions.
//
// tests/data/version-2.data came from `script_to_recording FILE < tests/data/version-2.script`, and
// is never made again.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "tests/support/call_script.h"
#include "tests/support/stream_log.h"
#include "userspace/analysis/aggregation/aggregator.h"
#include "userspace/analysis/tee.h"
#include "userspace/base/file.h"
#include "userspace/recording/column.h"
#include "userspace/recording/flight_recorder.h"
#include "userspace/recording/messages.h"
#include "userspace/recording/reader.h"
#include "userspace/recording/writer.h"

namespace bg {
namespace {

using namespace std::chrono_literals;

struct DecodedRun {
  explicit DecodedRun(std::string_view bytes) {
    Aggregator aggregator(catalog);
    Tee both(log, aggregator);
    BG_CHECK(DecodeRecording(bytes, catalog, both));
    profile = aggregator.Snapshot();
  }

  const Measures& operator[](std::string_view name) const {
    const auto row = std::ranges::find_if(profile.functions, [&](const FunctionProfile& each) {
      return catalog.function(each.function).name == name;
    });
    BG_CHECK(row != profile.functions.end());
    return row->measures;
  }

  // As in a script, each with its time since the start.
  std::vector<std::string> Mutings() const {
    std::vector<std::string> mutings;
    for (const std::string& line : log.lines) {
      if (line.find("mute:") == std::string::npos) continue;
      mutings.push_back(line.substr(line.find(' ') + 1) + " at " +
                        FormatDuration(TimestampFromNs(std::stoll(line)) - kScriptStart));
    }
    return mutings;
  }

  Catalog catalog;
  StreamLog log{catalog};
  Profile profile;
};

std::string KeptFile(const std::string& name) { return ReadFile("tests/data/" + name).value(); }

TEST(KeptRecordings, GiveTheEventsOfTheirScripts) {
  for (const std::string version : {"version-1", "version-2"}) {
    Catalog catalog;
    StreamLog played(catalog);
    PlayScript(KeptFile(version + ".script"), catalog, played);
    const DecodedRun read(KeptFile(version + ".data"));
    EXPECT_EQ(read.log.lines, played.lines) << version;
    EXPECT_EQ(read.log.run, played.run) << version;
    EXPECT_EQ(read.log.outcome, played.outcome) << version;
  }
}

TEST(KeptRecordings, Version1TakesItsFiguresFromWeights) {
  const DecodedRun read(KeptFile("version-1.data"));
  EXPECT_EQ(read["hash"].calls, 50U);
  EXPECT_EQ(read["hash"].total, 5us);
  EXPECT_EQ(read["hash"].samples, 1U);
  EXPECT_FALSE(read["hash"].time_from_samples);
}

TEST(KeptRecordings, Version2TakesItsFiguresFromSamplesAndEstimates) {
  const DecodedRun read(KeptFile("version-2.data"));
  EXPECT_EQ(read["hash"].calls, 380U);
  EXPECT_EQ(read["hash"].calls_low(), 350U);
  EXPECT_EQ(read["hash"].calls_high(), 420U);
  EXPECT_EQ(read["hash"].total, 2ms);
  EXPECT_EQ(read["parse"].calls, 2U);
  EXPECT_EQ(read["parse"].total, 7ms);
  EXPECT_EQ(read["handle"].total, 11ms + 80ns);
  EXPECT_EQ(read.log.outcome.totals.partly_watched_functions, 3U);
}

TEST(MutedRecording, GivesBackEveryEventWhateverTheBlockSize) {
  for (uint64_t seed = 0; seed < 36; ++seed) {
    Catalog catalog;
    StreamLog written(catalog);
    Output file;
    RecordingWriter writer(catalog, file, {.operations = size_t{1} << seed % 12});
    Tee both(written, writer);
    PlayRandomStream(seed, 400, catalog, both, true);
    const DecodedRun read(file.text());
    ASSERT_EQ(read.log.lines, written.lines) << seed;
    EXPECT_EQ(read.log.outcome, written.outcome);
  }
}

TEST(MutedRecording, ACallSampleOutOfOrderShiftsNoOtherEvent) {
  Catalog catalog;
  StreamLog written(catalog);
  Output file;
  RecordingWriter writer(catalog, file);
  Tee both(written, writer);
  const SampledFrame frame{catalog.Intern(Function{.name = "f"})};
  both.OnBegin({.start = kScriptStart, .samples_muted_functions = true});
  both.OnTrack(0, {});
  both.OnEnter({0, frame.function, kScriptStart + 2us});
  both.OnCallSample({0, kScriptStart + 9us, {&frame, 1}});
  both.OnCallSample({0, kScriptStart + 1us, {&frame, 1}});
  both.OnExit({0, kScriptStart + 3us});
  both.OnTrackEnd(0);
  both.OnEnd({});
  EXPECT_EQ(DecodedRun(file.text()).log.lines, written.lines);
}

TEST(MutedRecording, TheFlightRecorderKnowsWhatIsStillMuted) {
  Catalog catalog;
  FlightRecorder recorder(catalog, {.time = 2s});
  PlayScript(
      "sampled mute:cooled mute:again +1s unmute:cooled unmute:again +1s mute:again progress "
      "+5s progress cooled{ +1ms } sample:again +1s progress",
      catalog, recorder);
  Output file;
  recorder.Save(file);
  const DecodedRun read(file.text());
  EXPECT_THAT(read.Mutings(), testing::ElementsAre("mute:again at 2.000 s"));
  EXPECT_EQ(read["cooled"].total, 1ms);
  EXPECT_FALSE(read["cooled"].estimated);
}

TEST(MutedRecording, AnUnmutingInALostBlockIsMadeUpFor) {
  Catalog catalog;
  Output file;
  RecordingWriter writer(catalog, file);
  PlayScript("sampled mute:f +1s progress unmute:f +1s progress f{ +1ms }", catalog, writer);
  recording::BlockScanner scanner(recording::MemorySource(file.text()));
  std::string rest;
  while (const auto block = scanner.Next().value()) {
    if (block->sequence != 2)
      rest += recording::BlockPacker().Pack(block->payload, block->sequence);
  }
  const DecodedRun read(rest);
  EXPECT_THAT(read.Mutings(), testing::ElementsAre("mute:f at 0 ns", "unmute:f at 1.000 s"));
  EXPECT_EQ(read["f"].total, 1ms);
}

// Whether a block with one function, one track and then this message counts as damaged.
bool IsDamage(recording::Operation operation, const std::string& message) {
  using recording::BlockField;
  std::string details;
  recording::PutSized(details, recording::Encode(recording::TrackEntry{.serial = 1}));
  recording::PutSized(details, message);
  const std::string operations = {recording::kOpenTrack, static_cast<char>(operation)};
  std::string payload;
  for (const auto& [field, bytes] : {std::pair(BlockField::kRun, std::string()),
                                     {BlockField::kModule, ""},
                                     {BlockField::kFunction, ""},
                                     {BlockField::kDetails, details},
                                     {BlockField::kOperations, operations}}) {
    recording::PutVarint(payload, static_cast<uint32_t>(field) << 3 | 2);
    recording::PutSized(payload, bytes);
  }
  return DecodedRun(recording::BlockPacker().Pack(payload, 0)).log.Noticed(Anomaly::kDamagedBlock);
}

TEST(MutedRecording, AnImpossibleEstimateOrCallSampleIsDamage) {
  using recording::Encode;
  EXPECT_FALSE(IsDamage(recording::kEstimate, Encode(Estimate{.calls = -0x1p60, .high = 0x1p60})));
  for (const Estimate& bad : {Estimate{.function = 1},
                              {.since = kScriptStart},
                              {.calls = NAN},
                              {.low = -0x1p61},
                              {.high = INFINITY},
                              {.call_samples = ~uint64_t{0}}}) {
    EXPECT_TRUE(IsDamage(recording::kEstimate, Encode(bad)));
  }
  const std::string frame(2, '\0');
  using Entry = recording::CallSampleEntry;
  EXPECT_FALSE(IsDamage(recording::kCallSample, Encode(Entry{.frames = frame})));
  for (const Entry& bad : {Entry{},
                           {.frames = "\1\1"},
                           {.frames = frame + '\0'},
                           {.weight = 0, .frames = frame},
                           {.weight = uint64_t{1} << 32, .frames = frame}}) {
    EXPECT_TRUE(IsDamage(recording::kCallSample, Encode(bad)));
  }
}

TEST(MutedRecording, TheWriterClampsAnEstimate) {
  Catalog catalog;
  Output file;
  RecordingWriter writer(catalog, file);
  PlayScript("sampled estimate:f=nan,-inf,1e300", catalog, writer);
  const Estimate estimate = DecodedRun(file.text()).log.estimates.at(0);
  EXPECT_EQ(std::tuple(estimate.calls, estimate.low, estimate.high),
            std::tuple(0, -0x1p60, 0x1p60));
}

}  // namespace
}  // namespace bg
