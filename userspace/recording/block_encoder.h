// Turns a stream into blocks. Each block brings the run, the names that it uses and the open calls
// of the tracks that it touches, so it can be read without any other.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "userspace/model/event.h"
#include "userspace/recording/block.h"

namespace bg::recording {

// A block ends at whichever comes first.
struct BlockLimits {
  size_t operations = 384 << 10;  // In bytes; an event takes one or two.
  // Of names, values and stacks: far enough below kMaxBlockSize to leave room for the deepest
  // stack.
  size_t details = 24 << 20;
  size_t sampled_frames = kMaxSampledFrames / 2;
  Duration age = std::chrono::seconds(1);
};

class BlockEncoder : public EventSink {
 public:
  void OnBegin(const Run& run) override;
  void OnTrack(TrackId id, const Track& track) override;
  void OnTrackEnd(TrackId id) override;
  void OnEnter(const Enter& enter) override;
  void OnExit(const Exit& exit) override;
  void OnGap(const Gap& gap) override;
  void OnSample(const Sample& sample) override;
  void OnCallSample(const CallSample& sample) override;
  void OnEstimate(const Estimate& estimate) override;
  void OnActivity(const Activity& activity) override;
  void OnOrdinaryCalls(const OrdinaryCalls& calls) override;
  void OnNotice(const Notice& notice) override;
  void OnMuting(const Muting& muting) override;
  void OnProgress(const Progress& progress) override;
  void OnEnd(const Outcome& outcome) override;

 protected:
  BlockEncoder(const Catalog& catalog, BlockLimits limits) : catalog_(catalog), limits_(limits) {}

  // `block` is as it is in the file. `latest` is the time of the latest event so far.
  virtual void OnBlock(std::string block, Timestamp latest) = 0;

  void EndBlock();
  // Makes the current block name every track that has open calls.
  void ListOpenCalls();
  // A block that would end the recording after those so far. It is not passed to OnBlock.
  std::string ClosingBlock(const Outcome& outcome, std::span<const Notice> notices);

 private:
  // An index in a block's table, valid while `block` is the number of the current block.
  struct Slot {
    uint32_t block = 0;
    uint32_t index = 0;
  };
  struct TrackState {
    TrackEntry entry;  // Without its stack; a serial of 0 if the id is not in use.
    std::vector<OpenCall> stack;
    Slot slot;
  };
  struct Draft {
    std::string names;
    std::string operations;
    std::string time_lows;
    std::string time_highs;
    std::string costs;
    std::string details;
    std::unordered_map<std::string, uint32_t> stacks;
    size_t sampled_frames = 0;
    uint32_t modules = 0;
    uint32_t functions = 0;
    uint32_t tracks = 0;
  };
  static constexpr TrackId kNoTrack = ~TrackId{0};

  uint32_t IndexOf(FunctionId function) {
    const bool is_known =
        function < function_slots_.size() && function_slots_[function].block == block_;
    return is_known ? function_slots_[function].index : AddFunction(function);
  }
  uint32_t AddFunction(FunctionId function);
  TrackState& Select(TrackId id) { return id == current_track_ ? tracks_[id] : SwitchTo(id); }
  TrackState& SwitchTo(TrackId id);
  void PutTime(TrackState& track, Timestamp time);
  void PutCall(TrackState& track, Timestamp time, Duration probe_cost);
  std::string EncodeFrames(std::span<const SampledFrame> frames);
  void PutValues(std::span<const Value> values);
  void PutMessage(Operation operation, std::string_view message);
  template <typename Event>
  void PutWithPaths(Operation operation, Event event);
  void EndBlockIfFull();
  std::string Payload(const Draft& draft, const Outcome* outcome) const;

  const Catalog& catalog_;
  const BlockLimits limits_;
  BlockPacker packer_;
  std::string run_;
  Progress progress_;
  Timestamp latest_;
  Timestamp block_start_;
  uint32_t block_ = 1;
  uint64_t last_serial_ = 0;
  TrackId current_track_ = kNoTrack;
  Draft draft_;
  std::vector<TrackState> tracks_;
  std::vector<Slot> module_slots_;
  std::vector<Slot> function_slots_;
  std::vector<MutingState> mutings_;
};

}  // namespace bg::recording
