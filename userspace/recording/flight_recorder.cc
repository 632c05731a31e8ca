#include "userspace/recording/flight_recorder.h"

#include <fmt/core.h>

#include <algorithm>

namespace bg {
namespace {

// Blocks go whole, so each is a small part of what is kept.
recording::BlockLimits BlocksFor(const FlightLimits& flight) {
  constexpr Duration kShortestAge = std::chrono::milliseconds(10);
  recording::BlockLimits limits;
  limits.operations = std::clamp<uint64_t>(flight.bytes / 32, 1, limits.operations);
  limits.details = std::clamp<uint64_t>(flight.bytes / 4, 1, limits.details);
  if (flight.time) limits.age = std::clamp(*flight.time / 8, kShortestAge, limits.age);
  return limits;
}

void MergeNotice(std::map<Anomaly, Notice>& all, const Notice& notice) {
  const auto [entry, is_new] = all.try_emplace(notice.anomaly, notice);
  if (!is_new) entry->second.count += notice.count;
}

}  // namespace

FlightRecorder::FlightRecorder(const Catalog& catalog, FlightLimits limits)
    : BlockEncoder(catalog, BlocksFor(limits)), flight_limits_(limits) {}

void FlightRecorder::Save(Output& output) {
  // A thread that has been stuck for longer than is kept is often the one that matters.
  ListOpenCalls();
  EndBlock();
  std::vector<Notice> notices;
  for (const auto& [anomaly, notice] : forgotten_notices_) notices.push_back(notice);
  if (forgotten_until_) {
    notices.push_back(
        {.anomaly = Anomaly::kOlderCallsDropped,
         .time = *forgotten_until_,
         .detail = fmt::format(
             "the flight recorder kept the last {}, {}", FormatDuration(now_ - *forgotten_until_),
             was_full_ ? "which is all that --keep-size has room for" : "as --keep-last asks")});
  }
  for (const KeptBlock& block : blocks_) output.Write(block.bytes);
  outcome_.totals.time = std::max(outcome_.totals.time, now_);
  output.Write(ClosingBlock(outcome_, notices));
}

void FlightRecorder::OnNotice(const Notice& notice) {
  MergeNotice(draft_notices_, notice);
  BlockEncoder::OnNotice(notice);
}

void FlightRecorder::OnProgress(const Progress& progress) {
  outcome_.totals = progress;
  now_ = std::max(now_, progress.time);
  BlockEncoder::OnProgress(progress);
}

void FlightRecorder::OnEnd(const Outcome& outcome) {
  OnProgress(outcome.totals);
  outcome_ = outcome;
}

void FlightRecorder::OnBlock(std::string block, Timestamp latest) {
  now_ = std::max(now_, latest);
  // The first block holds only the run, which every other repeats.
  if (!std::exchange(has_begun_, true)) return;
  block.shrink_to_fit();
  bytes_ += block.size();
  blocks_.push_back({std::move(block), latest, std::exchange(draft_notices_, {})});
  ForgetOld();
}

void FlightRecorder::ForgetOld() {
  while (blocks_.size() > 1) {
    const KeptBlock& oldest = blocks_.front();
    const bool is_old = flight_limits_.time && now_ - oldest.latest > *flight_limits_.time;
    if (!is_old && bytes_ <= flight_limits_.bytes) return;
    for (const auto& [anomaly, notice] : oldest.notices) MergeNotice(forgotten_notices_, notice);
    forgotten_until_ = oldest.latest;
    was_full_ = !is_old;
    bytes_ -= oldest.bytes.size();
    blocks_.pop_front();
  }
}

}  // namespace bg
