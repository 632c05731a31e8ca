#include "userspace/analysis/stacks/sample_joiner.h"

namespace bg {

void SampleJoiner::OnTrack(TrackId id, const Track& track) {
  const auto [entry, is_new] = own_ids_.try_emplace(id);
  if (is_new) entry->second = tracks_.Take();
  sink_.OnTrack(entry->second, track);
}

void SampleJoiner::OnTrackEnd(TrackId id) {
  const TrackId own = own_ids_.extract(id).mapped();
  sink_.OnTrackEnd(own);
  tracks_.GiveBack(own);
}

SampleJoiner::Role SampleJoiner::RoleOfFrame(FunctionId id) {
  if (std::exchange(version_of_roles_, probes_.version()) != probes_.version()) roles_.clear();
  const auto [entry, is_new] = roles_.try_emplace(id);
  if (!is_new) return entry->second;
  const Function& function = catalog_.function(id);
  const Module& module = catalog_.module(function.module);
  FunctionState* traced = probes_.StateOf(module, function.address);
  const bool is_library = traced == nullptr && function.address != 0 &&
                          !function.name.ends_with("@plt") && shows_library_ &&
                          shows_library_(module) && !probes_.HasModule(module);
  return entry->second = {traced, is_library};
}

void SampleJoiner::OnSample(const Sample& sample) {
  frames_.clear();
  const FunctionState* innermost = nullptr;
  size_t traced_frames = 0;
  for (const SampledFrame& frame : sample.frames) {
    if (catalog_.function(frame.function).kind != FunctionKind::kUser) {
      frames_.push_back(frame);
      if (innermost == nullptr) traced_frames = frames_.size();
      continue;
    }
    const Role role = RoleOfFrame(frame.function);
    if (role.is_in_shown_library && innermost != nullptr && !innermost->is_armed())
      frames_.push_back({frame.function});
    if (role.traced == nullptr) continue;
    frames_.resize(traced_frames);
    const FunctionId id = probes_.IdOf(*role.traced);
    const bool goes_on =
        role.traced->planned->is_split_off && innermost != nullptr && innermost->id == id;
    if (!goes_on) frames_.push_back({id});
    innermost = role.traced;
    traced_frames = frames_.size();
  }
  if (innermost == nullptr) return;
  for (const SampledFrame& frame : std::span(frames_).subspan(traced_frames)) {
    if (catalog_.function(frame.function).kind == FunctionKind::kUser)
      probes_.MuteForGood(frame.function);
  }
  sink_.OnSample({own_ids_.at(sample.track), sample.time, frames_, sample.span});
}

// The trace has said what is known of symbols.
void SampleJoiner::OnNotice(const Notice& notice) {
  if (notice.anomaly == Anomaly::kLostSamples) sink_.OnNotice(notice);
}

}  // namespace bg
