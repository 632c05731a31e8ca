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

void SampleJoiner::OnSample(const Sample& sample) {
  frames_.clear();
  for (const SampledFrame& frame : sample.frames) {
    const Function& function = catalog_.function(frame.function);
    if (function.kind != FunctionKind::kUser) {
      frames_.push_back(frame);
    } else if (const auto known = traced_as_.find(frame.function); known != traced_as_.end()) {
      frames_.push_back({known->second});
    } else if (FunctionState* state =
                   probes_.StateOf(catalog_.module(function.module), function.address)) {
      frames_.push_back({traced_as_[frame.function] = probes_.IdOf(*state)});
    }
  }
  if (!frames_.empty())
    sink_.OnSample({own_ids_.at(sample.track), sample.time, frames_, sample.span});
}

// The trace has said what is known of symbols.
void SampleJoiner::OnNotice(const Notice& notice) {
  if (notice.anomaly == Anomaly::kLostSamples) sink_.OnNotice(notice);
}

}  // namespace bg
