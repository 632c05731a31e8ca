// The numbers of the recording format, which docs/recording-format.md specifies.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "userspace/model/event.h"

namespace bg::recording {

inline constexpr uint16_t kVersion = 2;
inline constexpr uint16_t kEventsBlock = 1;

// A writer stays within these, and a reader takes anything beyond them for damage.
inline constexpr size_t kMaxBlockSize = 64 << 20;
inline constexpr size_t kMaxText = 16 << 10;
inline constexpr size_t kMaxListLength = 4096;  // Of a command line's words, or a call's values.
inline constexpr size_t kMaxSampleDepth = 1 << 16;
inline constexpr uint64_t kMaxTime = uint64_t{1} << 60;
inline constexpr float kMaxWeight = 1e9;
inline constexpr uint64_t kMaxEstimate = uint64_t{1} << 60;  // Of each figure, up or down.
// A reader refuses a recording that needs more than these.
inline constexpr size_t kMaxLiveTracks = 1 << 20;
inline constexpr size_t kMaxOpenCalls = 1 << 21;
// Each track's greatest depth, summed: a reader's stacks keep the memory that they once needed.
inline constexpr size_t kMaxSummedDepth = 1 << 23;
inline constexpr size_t kMaxOpenValueBytes = 256 << 20;
inline constexpr size_t kMaxNames = 1 << 21;
inline constexpr size_t kMaxNameBytes = 512 << 20;
inline constexpr size_t kMaxPrograms = 1 << 20;
// The kernel's names for tasks are short, so any number of those may come and go.
inline constexpr size_t kShortTrackName = 64;
inline constexpr size_t kMaxLongTrackNameBytes = 64 << 20;
// In one block. A few bytes repeat a stack, and each repeat costs its reader every frame.
inline constexpr size_t kMaxSampledFrames = 1 << 28;

// The fields of an events block.
enum class BlockField : uint32_t {
  kRun = 1,
  kModule = 2,
  kFunction = 3,
  kOperations = 4,
  kTimeLows = 5,
  kTimeHighs = 6,
  kCosts = 7,
  kDetails = 8,
  kProgress = 9,
  kOutcome = 10,
};

enum Operation : uint8_t {
  kPlainExit = 0,
  kSwitchTrack = 1,
  kDetailedEnter = 2,
  kDetailedExit = 3,
  kSample = 4,
  kGap = 5,
  // Each from here to kPlainEnter has one message in the details, so an unknown one can be skipped.
  kOpenTrack = 6,
  kRenameTrack = 7,
  kEndTrack = 8,
  kNotice = 9,
  kMuting = 10,
  kEstimate = 11,
  kCallSample = 12,
  kActivity = 13,
  kOrdinaryCalls = 14,
  kPlainEnter = 16,  // Plus the function's index in the block.
};

// What the blocks before this one said of a function's muting.
struct MutingState {
  bool was_muted = false;   // At any time.
  bool is_unmuted = false;  // Since then.
  Timestamp changed_at;     // Zero in version 1, which does not tell of unmuting here.
};

struct FunctionEntry {
  Function function;  // Its module is an index in the block.
  MutingState muting;
};

// It has its own time, as it need not be in order with the other events of its track.
struct CallSampleEntry {
  Timestamp time;
  uint64_t weight = 1;
  std::string frames;  // Two varints for each.
};

// Where a track stood before its first operation in a block.
struct TrackEntry {
  uint64_t serial = 0;  // Unlike a TrackId, never used again.
  Track track;
  Timestamp time;
  Duration probe_cost{};
  uint64_t events = 0;  // Entries and exits so far.
  std::string stack;    // Three varints for each open call.
};

// Calls `visit` with each function that the event names. In a block those are indexes.
void ForEachFunction(Activity& activity, auto visit) {
  std::ranges::for_each(activity.what.path, visit);
  for (Waker& waker : activity.chain) {
    std::ranges::for_each(waker.waking_path, visit);
    std::ranges::for_each(waker.meanwhile.path, visit);
  }
}
void ForEachFunction(OrdinaryCalls& calls, auto visit) {
  visit(calls.function);
  for (PathTime& part : calls.parts) std::ranges::for_each(part.path, visit);
}

struct OpenCall {
  FunctionId function = 0;
  float weight = 1;
  uint64_t ordinal = 0;  // Of its entry among the track's events: what identifies it.
};

}  // namespace bg::recording
