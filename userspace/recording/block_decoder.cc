#include "userspace/recording/block_decoder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <protozero/pbf_reader.hpp>

#include "userspace/recording/messages.h"

namespace bg::recording {
namespace {

// Zero if the column holds no weight.
float TakeWeight(ColumnReader& column) {
  const auto weight =
      std::bit_cast<float>(static_cast<uint32_t>(column.Varint()) ^ std::bit_cast<uint32_t>(1.0F));
  return weight > 0 && weight <= kMaxWeight && !column.failed() ? weight : 0;
}

}  // namespace

bool BlockDecoder::Deliver(std::string_view payload) {
  scope_ = {};
  if (!TakeFields(payload) || !has_begun_) return false;
  while (!scope_.operations.empty()) {
    const uint64_t operation = scope_.operations.Varint();
    if (scope_.operations.failed() || !TakeOperation(operation)) return false;
  }
  if (scope_.progress) {
    progress_ = *scope_.progress;
    latest_ = std::max(latest_, progress_.time);
    sink_.OnProgress(progress_);
  }
  outcome_ = scope_.outcome;
  return true;
}

void BlockDecoder::TakeNames(std::string_view payload) {
  scope_ = {};
  TakeFields(payload);
}

void BlockDecoder::NoteDamage(std::string detail) {
  keeper_.NoteDamage();
  Notice notice{.anomaly = Anomaly::kDamagedBlock, .time = latest_, .detail = std::move(detail)};
  if (has_begun_) {
    sink_.OnNotice(notice);
  } else if (!early_damage_) {
    early_damage_ = std::move(notice);
  }
}

void BlockDecoder::EndAtLatestEvent() {
  if (outcome_) outcome_->totals.time = std::max(outcome_->totals.time, latest_);
}

void BlockDecoder::Finish() {
  if (!has_begun_) Begin({});
  keeper_.EndAll(latest_);
  if (!outcome_) {
    sink_.OnNotice({.anomaly = Anomaly::kRecordingCut, .time = latest_});
    progress_.time = latest_;
  }
  sink_.OnEnd(outcome_.value_or(Outcome{.totals = progress_, .complete = false}));
}

void BlockDecoder::Begin(const Run& run) {
  has_begun_ = true;
  latest_ = run.start;
  sink_.OnBegin(run);
  if (!early_damage_) return;
  early_damage_->time = run.start;
  sink_.OnNotice(*early_damage_);
}

bool BlockDecoder::TakeFields(std::string_view payload) {
  try {
    for (protozero::pbf_reader in(payload.data(), payload.size()); in.next();) {
      if (in.wire_type() != protozero::pbf_wire_type::length_delimited) {
        in.skip();
        continue;
      }
      // Taking a field's value clears its tag.
      const BlockField field{in.tag()};
      const protozero::data_view view = in.get_view();
      if (!TakeField(field, {view.data(), view.size()})) return false;
    }
  } catch (const protozero::exception&) {
    return false;
  }
  return true;
}

bool BlockDecoder::TakeField(BlockField field, std::string_view bytes) {
  const auto is_column = [&](ColumnReader& column) {
    column = ColumnReader(bytes);
    return true;
  };
  switch (field) {
    case BlockField::kRun:
      if (Run run; !has_begun_ && Decode(bytes, run)) Begin(run);
      return has_begun_;
    case BlockField::kModule: {
      Module module;
      if (!Decode(bytes, module)) return false;
      const size_t before = catalog_.module_count() + catalog_.function_count();
      scope_.modules.push_back(catalog_.Intern(module));
      return CountName(before, bytes.size());
    }
    case BlockField::kFunction:
      return has_begun_ && TakeFunction(bytes);
    case BlockField::kOperations:
      return is_column(scope_.operations);
    case BlockField::kTimeLows:
      return is_column(scope_.time_lows);
    case BlockField::kTimeHighs:
      return is_column(scope_.time_highs);
    case BlockField::kCosts:
      return is_column(scope_.costs);
    case BlockField::kDetails:
      return is_column(scope_.details);
    case BlockField::kProgress:
      return Decode(bytes, scope_.progress.emplace());
    case BlockField::kOutcome:
      return Decode(bytes, scope_.outcome.emplace());
  }
  return true;
}

bool BlockDecoder::TakeFunction(std::string_view bytes) {
  FunctionEntry entry;
  if (!Decode(bytes, entry) || entry.function.module >= scope_.modules.size()) return false;
  entry.function.module = scope_.modules[entry.function.module];
  const size_t before = catalog_.module_count() + catalog_.function_count();
  const FunctionId id = catalog_.Intern(entry.function);
  scope_.functions.push_back(id);
  CatchUpOnMuting(id, entry.muting);
  return CountName(before, bytes.size());
}

// Tells the sink what it missed in blocks that are gone. A function that was both muted and unmuted
// there is exact in all that is left, so nothing is said of it.
void BlockDecoder::CatchUpOnMuting(FunctionId function, const MutingState& state) {
  if (!state.was_muted) return;
  const bool has_time = state.changed_at != Timestamp();
  const bool is_muted = !state.is_unmuted;
  const auto told = muted_.find(function);
  const bool is_news = told == muted_.end() ? is_muted : has_time && told->second != is_muted;
  if (!is_news) return;
  muted_[function] = is_muted;
  sink_.OnMuting({function, has_time ? state.changed_at : latest_, is_muted});
}

bool BlockDecoder::CountName(size_t entries_before, size_t bytes) {
  const size_t entries = catalog_.module_count() + catalog_.function_count();
  if (entries > entries_before) name_bytes_ += bytes;
  return limit_.AllowsCount(entries, kMaxNames, "functions and modules") &&
         limit_.AllowsBytes(name_bytes_, kMaxNameBytes, "names");
}

inline bool BlockDecoder::TakeTime() {
  const uint64_t high = scope_.time_highs.Varint();
  const uint64_t delta = high << 8 | scope_.time_lows.Byte();
  KeptTrack* track = scope_.track;
  if (track == nullptr || scope_.time_highs.failed() || scope_.time_lows.failed() ||
      high >= kMaxTime >> 8 || ToNs(track->time) + delta >= kMaxTime) {
    return false;
  }
  track->time += Duration(delta);
  latest_ = std::max(latest_, track->time);
  return true;
}

inline bool BlockDecoder::TakeTimeAndCost() {
  const uint64_t delta = scope_.costs.Varint();
  if (!TakeTime() || scope_.costs.failed() ||
      delta >= kMaxTime - scope_.track->probe_cost.count()) {
    return false;
  }
  scope_.track->probe_cost += Duration(delta);
  return true;
}

bool BlockDecoder::TakeOperation(uint64_t operation) {
  if (operation >= kPlainEnter) {
    const uint64_t function = operation - kPlainEnter;
    return function < scope_.functions.size() && TakeTimeAndCost() &&
           keeper_.Push(*scope_.track, scope_.functions[function], Beginning::kCalled, 1, {});
  }
  switch (operation) {
    case kPlainExit:
      return TakeTimeAndCost() && keeper_.Pop(*scope_.track, Ending::kReturned, {});
    case kSwitchTrack: {
      const uint64_t index = scope_.operations.Varint();
      if (index >= scope_.tracks.size()) return false;
      scope_.track = scope_.tracks[index].first;
      return scope_.track->serial == scope_.tracks[index].second;
    }
    case kDetailedEnter:
      return TakeDetailedEnter();
    case kDetailedExit: {
      const uint64_t ending = scope_.details.Varint();
      return ending <= static_cast<uint8_t>(Ending::kUnseen) && TakeValues() && TakeTimeAndCost() &&
             keeper_.Pop(*scope_.track, static_cast<Ending>(ending), values_);
    }
    case kSample:
      return TakeSample();
    case kGap: {
      const uint64_t lost_events = scope_.details.Varint();
      if (scope_.details.failed() || !TakeTime()) return false;
      sink_.OnGap({scope_.track->id, scope_.track->time, lost_events});
      return true;
    }
    default: {
      const std::string_view message = scope_.details.Sized();
      return !scope_.details.failed() && TakeMessage(operation, message);
    }
  }
}

template <typename Event>
bool BlockDecoder::TakeWithPaths(std::string_view bytes, void (EventSink::*deliver)(const Event&)) {
  Event event;
  bool is_valid = Decode(bytes, event);
  ForEachFunction(event, [&](FunctionId& function) {
    is_valid = is_valid && function < scope_.functions.size();
    if (is_valid) function = scope_.functions[function];
  });
  if (is_valid) (sink_.*deliver)(event);
  return is_valid;
}

bool BlockDecoder::TakeMessage(uint64_t operation, std::string_view bytes) {
  if (operation == kActivity) return TakeWithPaths(bytes, &EventSink::OnActivity);
  if (operation == kOrdinaryCalls) return TakeWithPaths(bytes, &EventSink::OnOrdinaryCalls);
  if (operation == kOpenTrack) return TakeTrack(bytes);
  if (operation == kEstimate) return TakeEstimate(bytes);
  if (operation == kCallSample) return TakeCallSample(bytes);
  if (operation == kRenameTrack) {
    Track names;
    return scope_.track != nullptr && Decode(bytes, names) && keeper_.Rename(*scope_.track, names);
  }
  if (operation == kEndTrack) {
    if (scope_.track == nullptr) return false;
    keeper_.End(*std::exchange(scope_.track, nullptr), Ending::kUnfinished);
  } else if (operation == kNotice) {
    Notice notice;
    if (!Decode(bytes, notice)) return false;
    sink_.OnNotice(notice);
  } else if (operation == kMuting) {
    Muting muting;
    if (!Decode(bytes, muting) || muting.function >= scope_.functions.size()) return false;
    muting.function = scope_.functions[muting.function];
    if (muting.muted || muted_.contains(muting.function)) muted_[muting.function] = muting.muted;
    sink_.OnMuting(muting);
  }
  return true;
}

bool BlockDecoder::TakeTrack(std::string_view bytes) {
  TrackEntry entry;
  if (!Decode(bytes, entry)) return false;
  std::vector<OpenCall> stack;
  uint64_t ordinal = 0;
  for (ColumnReader calls(entry.stack); !calls.empty();) {
    const uint64_t function = calls.Varint();
    const float weight = TakeWeight(calls);
    ordinal += calls.Varint();
    if (calls.failed() || weight == 0 || function >= scope_.functions.size() ||
        !limit_.AllowsCount(stack.size() + 1, kMaxOpenCalls, "open calls")) {
      return false;
    }
    stack.push_back({scope_.functions[function], weight, ordinal});
  }
  scope_.track = keeper_.Open(entry, stack);
  scope_.tracks.emplace_back(scope_.track, entry.serial);
  return scope_.track != nullptr;
}

bool BlockDecoder::TakeDetailedEnter() {
  const uint64_t function = scope_.details.Varint();
  const uint64_t beginning = scope_.details.Varint();
  const float weight = TakeWeight(scope_.details);
  return function < scope_.functions.size() &&
         beginning <= static_cast<uint8_t>(Beginning::kInSlice) && weight != 0 && TakeValues() &&
         TakeTimeAndCost() &&
         keeper_.Push(*scope_.track, scope_.functions[function], static_cast<Beginning>(beginning),
                      weight, values_);
}

bool BlockDecoder::TakeSample() {
  const uint64_t span = scope_.costs.Varint();
  uint64_t stack = scope_.details.Varint();
  if (stack == 0) {
    const size_t start = scope_.frames.size();
    if (!TakeFrames(scope_.details.Sized(), scope_.frames)) return false;
    scope_.stacks.emplace_back(start, scope_.frames.size() - start);
    stack = scope_.stacks.size();
  }
  if (scope_.costs.failed() || scope_.details.failed() || span >= kMaxTime ||
      stack > scope_.stacks.size() || !TakeTime()) {
    return false;
  }
  const auto [start, length] = scope_.stacks[stack - 1];
  scope_.sampled_frames += length;
  if (!limit_.AllowsCount(scope_.sampled_frames, kMaxSampledFrames,
                          "sampled frames in one block")) {
    return false;
  }
  sink_.OnSample({scope_.track->id, scope_.track->time,
                  std::span(scope_.frames).subspan(start, length), Duration(span)});
  return true;
}

bool BlockDecoder::TakeCallSample(std::string_view bytes) {
  CallSampleEntry entry;
  std::vector<SampledFrame> frames;
  if (scope_.track == nullptr || !Decode(bytes, entry) || entry.weight == 0 ||
      entry.weight > std::numeric_limits<uint32_t>::max() || !TakeFrames(entry.frames, frames) ||
      frames.empty()) {
    return false;
  }
  sink_.OnCallSample({scope_.track->id, entry.time, frames, static_cast<uint32_t>(entry.weight)});
  return true;
}

bool BlockDecoder::TakeEstimate(std::string_view bytes) {
  Estimate estimate;
  if (!Decode(bytes, estimate) || estimate.function >= scope_.functions.size() ||
      estimate.since > estimate.time ||
      std::max(estimate.call_samples, estimate.call_sample_weight) > kMaxEstimate) {
    return false;
  }
  for (const double figure : {estimate.calls, estimate.low, estimate.high}) {
    if (std::abs(figure) > static_cast<double>(kMaxEstimate)) return false;
  }
  estimate.function = scope_.functions[estimate.function];
  sink_.OnEstimate(estimate);
  return true;
}

// Appends to `frames`.
bool BlockDecoder::TakeFrames(std::string_view bytes, std::vector<SampledFrame>& frames) const {
  const size_t start = frames.size();
  for (ColumnReader column(bytes); !column.empty();) {
    const uint64_t function = column.Varint();
    const auto line = static_cast<uint32_t>(column.Varint());
    if (column.failed() || function >= scope_.functions.size() ||
        frames.size() - start >= kMaxSampleDepth) {
      return false;
    }
    frames.push_back({scope_.functions[function], line});
  }
  return true;
}

bool BlockDecoder::TakeValues() {
  const uint64_t count = scope_.details.Varint();
  if (count > kMaxListLength) return false;
  values_.resize(count);
  for (Value& value : values_) {
    if (!Decode(scope_.details.Sized(), value)) return false;
  }
  return !scope_.details.failed();
}

}  // namespace bg::recording
