#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <random>

#include "tests/support/call_script.h"
#include "tests/support/stream_log.h"
#include "userspace/analysis/tee.h"
#include "userspace/base/unique_fd.h"
#include "userspace/recording/column.h"
#include "userspace/recording/flight_recorder.h"
#include "userspace/recording/messages.h"
#include "userspace/recording/reader.h"
#include "userspace/recording/writer.h"

namespace bg {
namespace {

using namespace std::chrono_literals;
using recording::BlockField;
using recording::PutSized;
using recording::PutVarint;
using testing::HasSubstr;

// Keeps the blocks apart, so that a test can lose or spoil one.
class BlockList final : public recording::BlockEncoder {
 public:
  BlockList(const Catalog& catalog, recording::BlockLimits limits)
      : BlockEncoder(catalog, limits) {}

  std::vector<std::string> blocks;

 private:
  void OnBlock(std::string block, Timestamp /*latest*/) override {
    blocks.push_back(std::move(block));
  }
};

std::string Concatenated(std::span<const std::string> blocks) {
  std::string bytes;
  for (const std::string& block : blocks) bytes += block;
  return bytes;
}

std::vector<std::string> BlocksOf(std::string_view script) {
  Catalog catalog;
  BlockList list(catalog, {});
  PlayScript(script, catalog, list);
  return list.blocks;
}

std::vector<std::string> RandomBlocks(uint64_t seed, size_t events) {
  Catalog catalog;
  BlockList list(catalog, {.operations = 30});
  PlayRandomStream(seed, events, catalog, list);
  return list.blocks;
}

struct ReadBack {
  explicit ReadBack(std::string_view bytes) : status(DecodeRecording(bytes, catalog, log)) {}

  Catalog catalog;
  StreamLog log{catalog};
  Status status;
};

std::string Field(BlockField field, std::string_view bytes) {
  std::string encoded;
  PutVarint(encoded, static_cast<uint32_t>(field) << 3 | 2);
  PutSized(encoded, bytes);
  return encoded;
}

// A block in which one track calls f `count` times, or goes `count` calls deep.
std::string HandMadePayload(size_t count, bool nested, const std::string& name = "f") {
  std::string details;
  PutSized(details, recording::Encode(recording::TrackEntry{.serial = 1}));
  std::string operations(1, recording::kOpenTrack);
  for (size_t i = 0; i < count; ++i) operations.append("\x10\x00", nested ? 1 : 2);
  const std::string zeros(operations.size(), '\0');
  return Field(BlockField::kRun, "") + Field(BlockField::kModule, "") +
         Field(BlockField::kFunction, Field(BlockField{1}, name)) +
         Field(BlockField::kDetails, details) + Field(BlockField::kOperations, operations) +
         Field(BlockField::kCosts, zeros) + Field(BlockField::kTimeHighs, zeros) +
         Field(BlockField::kTimeLows, zeros);
}

constexpr std::string_view kThreeSeconds =
    "main{ a; first{ +1s progress b; } second{ c; +1s progress d; } }";

TEST(Recording, GivesBackEveryEventWhateverTheBlockSize) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Catalog catalog;
    StreamLog written(catalog);
    Output file;
    RecordingWriter writer(catalog, file, {.operations = size_t{1} << seed % 12});
    Tee both(written, writer);
    PlayRandomStream(seed, 400, catalog, both);

    const ReadBack read(file.text());
    ASSERT_TRUE(read.status);
    ASSERT_EQ(read.log.lines, written.lines);
    EXPECT_EQ(read.log.run, written.run);
    EXPECT_EQ(read.log.outcome, written.outcome);
    EXPECT_EQ(read.log.notices.size(), written.notices.size());
    EXPECT_EQ(writer.bytes_written(), file.text().size());
  }
}

TEST(Recording, CutAtAnyByteGivesItsWholeBlocksAndSaysSo) {
  const std::vector<std::string> blocks = RandomBlocks(1, 150);
  ASSERT_GT(blocks.size(), 5U);
  const std::string bytes = Concatenated(blocks);
  const ReadBack all(bytes);
  size_t start = 0;
  size_t lines_before = 0;
  for (const std::string& block : blocks) {
    const ReadBack whole_blocks(bytes.substr(0, std::max<size_t>(start, 1)));
    const auto& lines = whole_blocks.log.lines;
    const size_t shared =
        std::mismatch(lines.begin(), lines.end(), all.log.lines.begin(), all.log.lines.end())
            .first -
        lines.begin();
    EXPECT_TRUE(&block <= &blocks[1] || shared > lines_before);
    lines_before = shared;
    for (size_t size = start + 1; size < start + block.size(); ++size) {
      const ReadBack cut(bytes.substr(0, size));
      ASSERT_TRUE(cut.status) << size;
      ASSERT_EQ(cut.log.lines, lines) << size;
      ASSERT_FALSE(cut.log.outcome.complete);
      ASSERT_EQ(cut.log.Noticed(Anomaly::kRecordingCut), 1U);
      ASSERT_EQ(cut.log.Noticed(Anomaly::kDamagedBlock), 0U);
    }
    start += block.size();
  }
}

TEST(Recording, AnyChangedByteCostsOnlyItsOwnBlock) {
  const std::vector<std::string> blocks = RandomBlocks(2, 100);
  for (size_t spoilt = 0; spoilt < blocks.size(); ++spoilt) {
    std::vector<std::string> others = blocks;
    others[spoilt] = "no block";
    const ReadBack without(Concatenated(others));
    for (size_t at = 0; at < blocks[spoilt].size(); ++at) {
      others[spoilt] = blocks[spoilt];
      others[spoilt][at] ^= static_cast<char>(1 << at % 8);
      const ReadBack read(Concatenated(others));
      ASSERT_TRUE(read.status) << spoilt << " " << at;
      ASSERT_EQ(read.log.lines, without.log.lines) << spoilt << " " << at;
      ASSERT_EQ(read.log.Noticed(Anomaly::kDamagedBlock), 1U) << spoilt << " " << at;
    }
  }
}

TEST(Recording, ALostBlockLeavesAGapAndNoWrongParent) {
  std::vector<std::string> blocks = BlocksOf(kThreeSeconds);
  ASSERT_EQ(blocks.size(), 4U);
  blocks[2].clear();
  const ReadBack read(Concatenated(blocks));
  EXPECT_EQ(read.log.words, "main{ a; first{ }? gap:6 ^second{ d; } }");
  EXPECT_EQ(read.log.Noticed(Anomaly::kDamagedBlock), 1U);
  EXPECT_TRUE(read.log.outcome.complete);
}

TEST(Recording, ARepeatedBlockIsReadOnce) {
  std::vector<std::string> blocks = BlocksOf(kThreeSeconds);
  blocks[2] += blocks[1];
  const ReadBack read(Concatenated(blocks));
  EXPECT_EQ(read.log.words, "main{ a; first{ b; } second{ c; d; } }");
  EXPECT_EQ(read.log.Noticed(Anomaly::kDamagedBlock), 1U);
}

TEST(Recording, KeepsTheRulesWhateverAChecksummedBlockClaims) {
  const std::string bytes = Concatenated(RandomBlocks(3, 150));
  recording::BlockScanner scanner(recording::MemorySource(bytes));
  std::vector<std::string> payloads;
  while (const auto block = scanner.Next().value()) payloads.emplace_back(block->payload);

  std::mt19937_64 random(3);
  recording::BlockPacker packer;
  for (int round = 0; round < 500; ++round) {
    std::string forged;
    for (uint32_t i = 0; i < payloads.size(); ++i) {
      std::string payload = payloads[i];
      payload[random() % payload.size()] = static_cast<char>(random());
      forged += packer.Pack(payload, i);
    }
    ASSERT_TRUE(ReadBack(forged).log.has_ended());
  }
}

TEST(Recording, ALaterVersionIsRefused) {
  const ReadBack read(recording::BlockPacker().Pack(
      HandMadePayload(1, false), 0, recording::kEventsBlock, recording::kVersion + 1));
  ASSERT_FALSE(read.status);
  EXPECT_THAT(read.status.error().message, HasSubstr("format version 3"));
  EXPECT_FALSE(read.log.has_begun());
}

TEST(Recording, UnknownBlocksAndFieldsArePassedOver) {
  recording::BlockPacker packer;
  const ReadBack read(packer.Pack("index", 0, 99) +
                      packer.Pack(Field(BlockField{99}, "new") + HandMadePayload(2, false), 1));
  EXPECT_EQ(read.log.words, "f; f;");
  EXPECT_EQ(read.log.Noticed(Anomaly::kDamagedBlock), 0U);
}

TEST(Recording, OtherFilesAreRefused) {
  EXPECT_EQ(ReadBack("").status.error().message, "it is empty");
  EXPECT_THAT(ReadBack("PERFILE2 and more").status.error().message, HasSubstr("not a"));
  Catalog catalog;
  EventSink ignored;
  EXPECT_THAT(ReadRecording("/dev/zero", catalog, ignored).error().message, HasSubstr("not a"));
  EXPECT_THAT(ReadRecording("/", catalog, ignored).error().message, HasSubstr("folder"));
}

TEST(RecordingLimits, TooManyOpenCallsAreRefused) {
  for (const size_t depth : {recording::kMaxOpenCalls, recording::kMaxOpenCalls + 1}) {
    Catalog catalog;
    StreamRules rules(catalog);
    const Status status = DecodeRecording(
        recording::BlockPacker().Pack(HandMadePayload(depth, true), 0), catalog, rules);
    EXPECT_EQ(status.has_value(), depth == recording::kMaxOpenCalls);
    EXPECT_TRUE(rules.has_ended());
  }
}

TEST(RecordingLimits, AnOversizedBlockOrNameIsDamage) {
  recording::BlockPacker packer;
  const std::string padding = Field(BlockField{99}, std::string(recording::kMaxBlockSize, 'x'));
  const std::string long_name(recording::kMaxText + 1, 'x');
  for (const std::string& payload :
       {HandMadePayload(1, false) + padding, HandMadePayload(1, false, long_name)}) {
    const ReadBack read(packer.Pack(payload, 0));
    EXPECT_EQ(read.log.words, "");
    EXPECT_EQ(read.log.Noticed(Anomaly::kDamagedBlock), 1U);
  }
}

TEST(RecordingLimits, TheWriterCutsALongName) {
  const std::string name(recording::kMaxText, 'x');
  EXPECT_EQ(ReadBack(Concatenated(BlocksOf(name + "yyy;"))).log.words, name + ";");
}

TEST(RecordingLimits, TheWriterEndsABlockThatIsFullOfSampledFrames) {
  Catalog catalog;
  BlockList list(catalog, {.sampled_frames = 4});
  PlayScript("sample:a/b sample:a/b sample:a/b sample:a/b", catalog, list);
  EXPECT_EQ(list.blocks.size(), 4U);
}

TEST(RecordingLimits, TheWriterCutsLongLists) {
  Catalog catalog;
  Output file;
  RecordingWriter writer(catalog, file);
  const FunctionId function = catalog.Intern(Function{.name = "f"});
  const std::vector<Value> values(recording::kMaxListLength + 1);
  const std::vector<SampledFrame> frames(recording::kMaxSampleDepth + 1, {function});
  writer.OnBegin({.command_line = std::vector<std::string>(recording::kMaxListLength + 1, "w")});
  writer.OnTrack(0, {});
  writer.OnEnter({.function = function, .values = values});
  writer.OnSample({.frames = frames});
  writer.OnEnd({});
  const ReadBack read(file.text());
  EXPECT_EQ(read.log.run.command_line.size(), recording::kMaxListLength);
  EXPECT_EQ(read.log.Noticed(Anomaly::kDamagedBlock), 0U);
}

TEST(RecordingLimits, ATimeOrWeightOutOfRangeIsDamage) {
  using recording::kMaxTime;
  const auto is_damage = [](uint64_t time, float weight) {
    recording::TrackEntry entry{.serial = 1, .time = TimestampFromNs(static_cast<int64_t>(time))};
    for (const uint32_t part : {0U, std::bit_cast<uint32_t>(weight) ^ 0x3f800000, 0U}) {
      PutVarint(entry.stack, part);
    }
    std::string details;
    PutSized(details, recording::Encode(entry));
    const std::string payload = HandMadePayload(0, false) + Field(BlockField::kDetails, details);
    return ReadBack(recording::BlockPacker().Pack(payload, 0)).log.Noticed(Anomaly::kDamagedBlock);
  };
  EXPECT_FALSE(is_damage(kMaxTime - 1, recording::kMaxWeight));
  EXPECT_TRUE(is_damage(kMaxTime, 1));
  EXPECT_TRUE(is_damage(0, 2 * recording::kMaxWeight));
  EXPECT_TRUE(is_damage(0, -1));
}

TEST(Recording, APipeIsReadAheadForItsNames) {
  const std::vector<std::string> blocks = BlocksOf("early; +2s progress late; +2s progress last;");
  ASSERT_GT(blocks.size(), 3);
  const std::string bytes = Concatenated(blocks);
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const UniqueFd reading(ends[0]);
  ASSERT_EQ(::write(UniqueFd(ends[1]).get(), bytes.data(), bytes.size()), bytes.size());
  Catalog catalog;
  StreamLog log(catalog);
  std::string previewed;
  const auto preview = [&](const Function& function, const Catalog& /*names*/) {
    previewed += log.words + function.name + " ";
    return function.name != "late";
  };
  ASSERT_TRUE(ReadRecording("/dev/fd/" + std::to_string(ends[0]), catalog, log, {}, preview));
  EXPECT_EQ(previewed, "early late ");
  EXPECT_EQ(log.words, "early; late; last;");
}

std::string Saved(FlightRecorder& recorder) {
  Output file;
  recorder.Save(file);
  return file.text();
}

TEST(FlightRecorder, KeepsTheLastSecondsAndWhatStillHolds) {
  Catalog catalog;
  FlightRecorder recorder(catalog, {.time = 2s});
  PlayScript(
      "main{ crash mute:hot old; +1s progress +5s progress "
      "recent; hot*9; +1s progress latest; }",
      catalog, recorder);
  const ReadBack read(Saved(recorder));
  EXPECT_EQ(read.log.words, "^main{ recent; hot*9; latest; }");
  EXPECT_THAT(read.log.lines, testing::Contains(HasSubstr("mute:hot")));
  EXPECT_EQ(read.log.Noticed(Anomaly::kTargetCrashed), 1U);
  EXPECT_EQ(read.log.Noticed(Anomaly::kOlderCallsDropped), 1U);
  EXPECT_EQ(read.log.notices.size(), 2U);
  EXPECT_EQ(read.log.outcome.exit_status, 0);
}

TEST(FlightRecorder, StaysWithinItsSizeAndUsesMostOfIt) {
  Catalog catalog;
  FlightRecorder recorder(catalog, {.bytes = FlightLimits::kLeastBytes});
  StreamLog written(catalog);
  Tee both(recorder, written);
  PlayRandomStream(4, 30'000, catalog, both);
  const ReadBack read(Saved(recorder));
  EXPECT_LE(recorder.bytes_kept(), FlightLimits::kLeastBytes);
  EXPECT_GT(recorder.bytes_kept(), FlightLimits::kLeastBytes * 3 / 4);
  EXPECT_LT(read.log.lines.size(), written.lines.size() / 2);
  EXPECT_TRUE(read.log.words.ends_with(written.words.substr(written.words.size() - 500)));
  EXPECT_EQ(read.log.Noticed(Anomaly::kDamagedBlock), 0U);
}

TEST(FlightRecorder, ASaveInMidRunShowsStuckThreadsAndLosesNothing) {
  struct SaveAtNotice : EventStage {
    explicit SaveAtNotice(FlightRecorder& to) : EventStage(to), recorder(to) {}
    void OnNotice(const Notice& /*notice*/) override { saved = Saved(recorder); }

    FlightRecorder& recorder;
    std::string saved;
  };
  Catalog catalog;
  FlightRecorder recorder(catalog, {.time = 1s});
  SaveAtNotice saver(recorder);
  PlayScript("@7 lock{ +1s progress +9s progress @8 work; crash more; @7 }", catalog, saver);

  const ReadBack early(saver.saved);
  EXPECT_EQ(early.log.words, "work; ^lock{ }~");
  EXPECT_FALSE(early.log.outcome.complete);
  EXPECT_EQ(early.log.Noticed(Anomaly::kRecordingCut), 0U);
  const ReadBack late(Saved(recorder));
  EXPECT_EQ(late.log.words, "work; ^lock{ more; }");
}

}  // namespace
}  // namespace bg
