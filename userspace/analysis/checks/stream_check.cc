#include "userspace/analysis/checks/stream_check.h"

#include <fmt/core.h>

#include "userspace/analysis/checks/clock_limit.h"
#include "userspace/model/muted_functions.h"

namespace bg {

template <typename Describe>
void StreamCheck::Report(Rule rule, Timestamp time, Describe describe) {
  if (!broken_.insert(rule).second) return;
  OnNotice({.anomaly = Anomaly::kInconsistentTimes, .time = time, .detail = describe()});
}

void StreamCheck::OnBegin(const Run& run) {
  run_ = run;
  next().OnBegin(run);
}

void StreamCheck::OnTrack(TrackId id, const Track& track) {
  if (id >= tracks_.size()) tracks_.resize(id + 1);
  tracks_[id].tid = track.tid;
  next().OnTrack(id, track);
}

void StreamCheck::OnTrackEnd(TrackId id) {
  tracks_[id] = {};
  next().OnTrackEnd(id);
}

// Calls nest, so each fits its caller for as long as time does not go back.
void StreamCheck::Advance(TrackState& track, Timestamp time, Duration probe_cost) {
  if (time < run_.start) {
    Report(Rule::kCallsLieInRun, time, [&] {
      return fmt::format("thread {} has a call {} before the run began", track.tid,
                         FormatDuration(run_.start - time));
    });
  }
  if (time < track.time) {
    Report(Rule::kCallsFitCallers, time, [&] {
      return fmt::format("time goes back by {} in thread {}", FormatDuration(track.time - time),
                         track.tid);
    });
  }
  if (probe_cost < track.probe_cost) {
    Report(Rule::kCostOnlyGrows, time,
           [&] { return fmt::format("the cost of probes goes back in thread {}", track.tid); });
  }
  track.time = time;
  track.probe_cost = probe_cost;
  latest_call_ = std::max(latest_call_, time);
}

void StreamCheck::OnEnter(const Enter& enter) {
  next().OnEnter(enter);
  TrackState& track = tracks_[enter.track];
  Advance(track, enter.time, enter.probe_cost);
  const Function& function = catalog_.function(enter.function);
  // Its time would be the user's and the kernel's at once.
  if (function.kind == FunctionKind::kUser && track.kernel_depth > 0) {
    Report(Rule::kUserCodeIsOutermost, enter.time, [&] {
      return fmt::format("{} runs while thread {} is in the kernel or off the CPU", function.name,
                         track.tid);
    });
  }
  if (track.kernel_depth > 0 ||
      (function.kind != FunctionKind::kUser && function.kind != FunctionKind::kMarker)) {
    ++track.kernel_depth;
  }
}

void StreamCheck::OnExit(const Exit& exit) {
  next().OnExit(exit);
  TrackState& track = tracks_[exit.track];
  Advance(track, exit.time, exit.probe_cost);
  if (track.kernel_depth > 0) --track.kernel_depth;
}

void StreamCheck::OnSample(const Sample& sample) {
  next().OnSample(sample);
  // Those of -K are weighted like their kernel calls, and are never taken as time.
  if (run_.traces_calls && EndsInKernel(catalog_, sample.frames)) return;
  TrackState& track = tracks_[sample.track];
  AddCapped(track.sampled, sample.span);
  most_sampled_ = std::max(most_sampled_, std::pair(track.sampled, track.tid));
  latest_sample_ = std::max(latest_sample_, sample.time);
}

// A recording holds the notices of its run, and they are found again when it is read.
void StreamCheck::OnNotice(const Notice& notice) {
  if (notice.anomaly != Anomaly::kInconsistentTimes ||
      told_.insert(std::hash<std::string>()(notice.detail)).second)
    next().OnNotice(notice);
}

void StreamCheck::OnEnd(const Outcome& outcome) {
  const Timestamp end = outcome.totals.time;
  if (latest_call_ > end) {
    Report(Rule::kCallsLieInRun, end, [&] {
      return fmt::format("a call goes on for {} after the run", FormatDuration(latest_call_ - end));
    });
  }
  // The samples of a long sleep come as one, at its start, so only the whole run can judge them.
  const Duration clock = std::max(end, latest_sample_) - run_.start;
  if (most_sampled_.first > MostSampledIn(clock, run_)) {
    Report(Rule::kSamplesFitClock, end, [&] {
      return fmt::format("the samples of thread {} stand for {} in a run of {}",
                         most_sampled_.second, FormatDuration(most_sampled_.first),
                         FormatDuration(clock));
    });
  }
  next().OnEnd(outcome);
}

}  // namespace bg
