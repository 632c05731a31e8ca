// Turns the payloads of events blocks back into a stream. A payload is hostile, even though its
// checksum was right.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "userspace/model/event.h"
#include "userspace/recording/column.h"
#include "userspace/recording/track_keeper.h"

namespace bg::recording {

class BlockDecoder {
 public:
  BlockDecoder(Catalog& catalog, EventSink& sink)
      : catalog_(catalog), sink_(sink), keeper_(sink, limit_) {}

  // Delivers a block's events, up to the first that makes no sense. False if there is one.
  bool Deliver(std::string_view payload);
  // Only adds its names to the catalog.
  void TakeNames(std::string_view payload);
  // Says that something was lost before the next block.
  void NoteDamage(std::string detail);
  // Version 1 noted the end of a run before its last events. Comes after the block with the
  // outcome.
  void EndAtLatestEvent();
  // Ends the stream, as a cut one unless a block brought the outcome.
  void Finish();

  bool has_begun() const { return has_begun_; }
  bool has_outcome() const { return outcome_.has_value(); }
  const std::optional<std::string>& passed_limit() const { return limit_.words(); }

 private:
  // What belongs to the block at hand.
  struct Scope {
    ColumnReader operations;
    ColumnReader time_lows;
    ColumnReader time_highs;
    ColumnReader costs;
    ColumnReader details;
    std::vector<ModuleId> modules;
    std::vector<FunctionId> functions;
    std::vector<std::pair<KeptTrack*, uint64_t>> tracks;  // Each with its serial.
    std::vector<std::pair<size_t, size_t>> stacks;        // Start and length in `frames`.
    std::vector<SampledFrame> frames;
    size_t sampled_frames = 0;  // Of all samples, repeats included.
    KeptTrack* track = nullptr;
    std::optional<Progress> progress;
    std::optional<Outcome> outcome;
  };

  void Begin(const Run& run);
  bool TakeFields(std::string_view payload);
  bool TakeField(BlockField field, std::string_view bytes);
  bool TakeFunction(std::string_view bytes);
  void CatchUpOnMuting(FunctionId function, const MutingState& state);
  bool CountName(size_t entries_before, size_t bytes);
  bool TakeOperation(uint64_t operation);
  bool TakeMessage(uint64_t operation, std::string_view bytes);
  bool TakeTrack(std::string_view bytes);
  bool TakeDetailedEnter();
  bool TakeSample();
  bool TakeCallSample(std::string_view bytes);
  bool TakeEstimate(std::string_view bytes);
  template <typename Event>
  bool TakeWithPaths(std::string_view bytes, void (EventSink::*deliver)(const Event&));
  bool TakeFrames(std::string_view bytes, std::vector<SampledFrame>& frames) const;
  bool TakeValues();
  bool TakeTime();
  bool TakeTimeAndCost();

  Catalog& catalog_;
  EventSink& sink_;
  PassedLimit limit_;
  TrackKeeper keeper_;
  Scope scope_;
  std::vector<Value> values_;
  // The functions that the sink has heard of as muted, and whether each still is.
  std::unordered_map<FunctionId, bool> muted_;
  std::optional<Notice> early_damage_;
  Progress progress_;
  std::optional<Outcome> outcome_;
  Timestamp latest_;
  size_t name_bytes_ = 0;
  bool has_begun_ = false;
};

}  // namespace bg::recording
