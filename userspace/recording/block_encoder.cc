#include "userspace/recording/block_encoder.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "userspace/recording/column.h"
#include "userspace/recording/messages.h"

namespace bg::recording {
namespace {

constexpr size_t kMaxValuesWritten = 256;

void PutField(std::string& message, BlockField field, std::string_view bytes) {
  constexpr uint32_t kLengthDelimited = 2;
  PutVarint(message, static_cast<uint32_t>(field) << 3 | kLengthDelimited);
  PutSized(message, bytes);
}

void PutWeight(std::string& column, float weight) {
  // Coded so that the usual weight, 1, takes one byte.
  const float valid = weight > 0 ? std::min(weight, kMaxWeight) : 1;
  PutVarint(column, std::bit_cast<uint32_t>(valid) ^ std::bit_cast<uint32_t>(1.0F));
}

}  // namespace

void BlockEncoder::OnBegin(const Run& run) {
  run_ = Encode(run);
  progress_.time = latest_ = run.start;
  EndBlock();
}

void BlockEncoder::OnTrack(TrackId id, const Track& track) {
  if (id >= tracks_.size()) tracks_.resize(id + 1);
  if (tracks_[id].entry.serial == 0) {
    tracks_[id].entry = {.serial = ++last_serial_, .track = track};
    SwitchTo(id);
  } else {
    Select(id).entry.track = track;
    PutMessage(kRenameTrack, Encode(track));
  }
  EndBlockIfFull();
}

void BlockEncoder::OnTrackEnd(TrackId id) {
  TrackState& track = Select(id);
  PutMessage(kEndTrack, {});
  track = {};
  current_track_ = kNoTrack;
  EndBlockIfFull();
}

void BlockEncoder::OnEnter(const Enter& enter) {
  TrackState& track = Select(enter.track);
  const uint32_t function = IndexOf(enter.function);
  if (enter.beginning == Beginning::kCalled && enter.weight == 1 && enter.values.empty()) {
    PutVarint(draft_.operations, kPlainEnter + function);
  } else {
    PutVarint(draft_.operations, kDetailedEnter);
    PutVarint(draft_.details, function);
    PutVarint(draft_.details, static_cast<uint8_t>(enter.beginning));
    PutWeight(draft_.details, enter.weight);
    PutValues(enter.values);
  }
  track.stack.push_back({enter.function, enter.weight, track.entry.events});
  PutCall(track, enter.time, enter.probe_cost);
}

void BlockEncoder::OnExit(const Exit& exit) {
  TrackState& track = Select(exit.track);
  if (exit.ending == Ending::kReturned && exit.values.empty()) {
    PutVarint(draft_.operations, kPlainExit);
  } else {
    PutVarint(draft_.operations, kDetailedExit);
    PutVarint(draft_.details, static_cast<uint8_t>(exit.ending));
    PutValues(exit.values);
  }
  BG_CHECK(!track.stack.empty());
  track.stack.pop_back();
  PutCall(track, exit.time, exit.probe_cost);
}

void BlockEncoder::OnGap(const Gap& gap) {
  PutTime(Select(gap.track), gap.time);
  PutVarint(draft_.operations, kGap);
  PutVarint(draft_.details, gap.lost_events);
  EndBlockIfFull();
}

void BlockEncoder::OnSample(const Sample& sample) {
  PutTime(Select(sample.track), sample.time);
  PutVarint(draft_.operations, kSample);
  PutVarint(draft_.costs, std::max<int64_t>(sample.span.count(), 0));
  const auto kept = sample.frames.first(std::min(sample.frames.size(), kMaxSampleDepth));
  const std::string frames = EncodeFrames(kept);
  draft_.sampled_frames += kept.size();
  const auto [stack, is_new] = draft_.stacks.try_emplace(frames, draft_.stacks.size() + 1);
  PutVarint(draft_.details, is_new ? 0 : stack->second);
  if (is_new) PutSized(draft_.details, frames);
  EndBlockIfFull();
}

void BlockEncoder::OnCallSample(const CallSample& sample) {
  if (sample.frames.empty()) return;
  Select(sample.track);
  // The last frame is the function, so a stack that is too deep loses its outermost ones.
  const auto kept = sample.frames.last(std::min(sample.frames.size(), kMaxSampleDepth));
  PutMessage(kCallSample,
             Encode(CallSampleEntry{sample.time, std::max(sample.weight, 1U), EncodeFrames(kept)}));
  EndBlockIfFull();
}

void BlockEncoder::OnEstimate(const Estimate& estimate) {
  constexpr auto kMost = static_cast<double>(kMaxEstimate);
  Estimate valid = estimate;
  valid.function = IndexOf(estimate.function);
  valid.since = std::min(valid.since, valid.time);
  for (double* figure : {&valid.calls, &valid.low, &valid.high}) {
    *figure = std::isnan(*figure) ? 0 : std::clamp(*figure, -kMost, kMost);
  }
  for (uint64_t* count : {&valid.call_samples, &valid.call_sample_weight}) {
    *count = std::min(*count, kMaxEstimate);
  }
  PutMessage(kEstimate, Encode(valid));
  EndBlockIfFull();
}

template <typename Event>
void BlockEncoder::PutWithPaths(Operation operation, Event event) {
  ForEachFunction(event, [this](FunctionId& function) { function = IndexOf(function); });
  PutMessage(operation, Encode(event));
  EndBlockIfFull();
}

void BlockEncoder::OnActivity(const Activity& activity) { PutWithPaths(kActivity, activity); }

void BlockEncoder::OnOrdinaryCalls(const OrdinaryCalls& calls) {
  PutWithPaths(kOrdinaryCalls, calls);
}

void BlockEncoder::OnNotice(const Notice& notice) {
  PutMessage(kNotice, Encode(notice));
  EndBlockIfFull();
}

void BlockEncoder::OnMuting(const Muting& muting) {
  PutMessage(kMuting, Encode(Muting{IndexOf(muting.function), muting.time, muting.muted}));
  MutingState& state = mutings_[muting.function];
  if (muting.muted || state.was_muted) state = {true, !muting.muted, muting.time};
  EndBlockIfFull();
}

void BlockEncoder::OnProgress(const Progress& progress) {
  progress_ = progress;
  latest_ = std::max(latest_, progress.time);
  if (!draft_.operations.empty() && latest_ - block_start_ >= limits_.age) EndBlock();
}

void BlockEncoder::OnEnd(const Outcome& outcome) {
  progress_ = outcome.totals;
  OnBlock(packer_.Pack(Payload(draft_, &outcome), block_ - 1), latest_);
}

uint32_t BlockEncoder::AddFunction(FunctionId function) {
  function_slots_.resize(catalog_.function_count());
  mutings_.resize(catalog_.function_count());
  module_slots_.resize(catalog_.module_count());
  FunctionEntry entry{.function = catalog_.function(function), .muting = mutings_[function]};
  Slot& module = module_slots_[entry.function.module];
  if (module.block != block_) {
    module = {block_, draft_.modules++};
    PutField(draft_.names, BlockField::kModule, Encode(catalog_.module(entry.function.module)));
  }
  entry.function.module = module.index;
  PutField(draft_.names, BlockField::kFunction, Encode(entry));
  function_slots_[function] = {block_, draft_.functions};
  return draft_.functions++;
}

BlockEncoder::TrackState& BlockEncoder::SwitchTo(TrackId id) {
  BG_CHECK(id < tracks_.size() && tracks_[id].entry.serial != 0);
  TrackState& track = tracks_[id];
  current_track_ = id;
  if (track.slot.block == block_) {
    PutVarint(draft_.operations, kSwitchTrack);
    PutVarint(draft_.operations, track.slot.index);
    return track;
  }
  track.slot = {block_, draft_.tracks++};
  TrackEntry entry = track.entry;
  uint64_t ordinal = 0;
  for (const OpenCall& call : track.stack) {
    PutVarint(entry.stack, IndexOf(call.function));
    PutWeight(entry.stack, call.weight);
    PutVarint(entry.stack, call.ordinal - std::exchange(ordinal, call.ordinal));
  }
  PutMessage(kOpenTrack, Encode(entry));
  return track;
}

// The low byte of a delta is noise and the rest is not, so they compress better apart.
void BlockEncoder::PutTime(TrackState& track, Timestamp time) {
  const Duration delta = std::max(time - track.entry.time, Duration(0));
  track.entry.time += delta;
  latest_ = std::max(latest_, time);
  draft_.time_lows.push_back(static_cast<char>(delta.count()));
  PutVarint(draft_.time_highs, delta.count() >> 8);
}

void BlockEncoder::PutCall(TrackState& track, Timestamp time, Duration probe_cost) {
  PutTime(track, time);
  const Duration delta = std::max(probe_cost - track.entry.probe_cost, Duration(0));
  track.entry.probe_cost += delta;
  ++track.entry.events;
  PutVarint(draft_.costs, delta.count());
  EndBlockIfFull();
}

std::string BlockEncoder::EncodeFrames(std::span<const SampledFrame> frames) {
  std::string bytes;
  for (const SampledFrame& frame : frames) {
    PutVarint(bytes, IndexOf(frame.function));
    PutVarint(bytes, frame.line);
  }
  return bytes;
}

void BlockEncoder::PutValues(std::span<const Value> values) {
  values = values.first(std::min(values.size(), kMaxValuesWritten));
  PutVarint(draft_.details, values.size());
  for (const Value& value : values) PutSized(draft_.details, Encode(value));
}

void BlockEncoder::PutMessage(Operation operation, std::string_view message) {
  PutVarint(draft_.operations, operation);
  PutSized(draft_.details, message);
}

void BlockEncoder::EndBlockIfFull() {
  if (draft_.operations.size() >= limits_.operations ||
      draft_.details.size() + draft_.names.size() >= limits_.details ||
      draft_.sampled_frames >= limits_.sampled_frames) {
    EndBlock();
  }
}

std::string BlockEncoder::Payload(const Draft& draft, const Outcome* outcome) const {
  std::string payload;
  PutField(payload, BlockField::kRun, run_);
  payload += draft.names;
  PutField(payload, BlockField::kDetails, draft.details);
  PutField(payload, BlockField::kOperations, draft.operations);
  PutField(payload, BlockField::kCosts, draft.costs);
  PutField(payload, BlockField::kTimeHighs, draft.time_highs);
  PutField(payload, BlockField::kTimeLows, draft.time_lows);
  PutField(payload, BlockField::kProgress, Encode(progress_));
  if (outcome != nullptr) PutField(payload, BlockField::kOutcome, Encode(*outcome));
  return payload;
}

void BlockEncoder::EndBlock() {
  std::string block = packer_.Pack(Payload(draft_, nullptr), block_ - 1);
  draft_ = {};
  ++block_;
  block_start_ = latest_;
  current_track_ = kNoTrack;
  OnBlock(std::move(block), latest_);
}

void BlockEncoder::ListOpenCalls() {
  for (TrackId id = 0; id < tracks_.size(); ++id) {
    if (tracks_[id].stack.empty()) continue;
    Select(id);
    EndBlockIfFull();
  }
}

std::string BlockEncoder::ClosingBlock(const Outcome& outcome, std::span<const Notice> notices) {
  Draft draft;
  for (const Notice& notice : notices) {
    PutVarint(draft.operations, kNotice);
    PutSized(draft.details, Encode(notice));
  }
  return packer_.Pack(Payload(draft, &outcome), block_ - 1);
}

}  // namespace bg::recording
