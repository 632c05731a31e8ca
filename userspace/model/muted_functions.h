// When each function was muted, in a run that samples its muted functions. It keeps the times, as
// the events of different tracks, and those that a filter held back, come out of order.
#pragma once

#include <vector>

#include "userspace/model/event.h"

namespace bg {

class MutedFunctions {
 public:
  explicit MutedFunctions(const Catalog& catalog) : catalog_(catalog) {}

  void OnBegin(const Run& run) { are_sampled_ = run.samples_muted_functions; }
  // Passes over functions whose calls have weights instead: the kernel's, and all in other runs.
  void OnMuting(const Muting& muting);

  bool are_sampled() const { return are_sampled_; }
  bool any_was_muted() const { return !changes_.empty(); }
  // Since when no function has been muted, so that no samples are taken. The latest time that there
  // is, while one is muted.
  Timestamp none_since() const { return muted_now_ > 0 ? Timestamp::max() : last_unmuting_; }

  bool WasEverMuted(FunctionId function) const {
    return function < changes_.size() && !changes_[function].empty();
  }
  bool IsMutedAt(FunctionId function, Timestamp time) const;
  // Whether the frame only shows where a probed call was made, so that its duration means nothing.
  bool IsContext(FunctionId function, Beginning beginning, Timestamp start) const {
    return beginning == Beginning::kUnderWay && IsMutedAt(function, start);
  }
  // The part of a call's duration that is known. A call whose end was not seen is known to have
  // lasted only until its function lost its probes.
  Duration KnownPart(FunctionId function, Timestamp start, Duration duration, Ending ending) const;

 private:
  const Catalog& catalog_;
  bool are_sampled_ = false;
  // For each function, the times of its mutings and unmutings in turn.
  std::vector<std::vector<Timestamp>> changes_;
  size_t muted_now_ = 0;
  Timestamp last_unmuting_;
};

// Whether the function can be a frame of a sample that stands for time. The time of any other, such
// as a system call, is sampled as its caller's self time.
bool CanBeSampled(const Catalog& catalog, FunctionId function);
// Whether a sample is one of -K, which counts as a sample but never as time.
bool EndsInKernel(const Catalog& catalog, std::span<const SampledFrame> frames);
bool EndsOffCpu(const Catalog& catalog, std::span<const SampledFrame> frames);

// Keeps the samples of one track from standing for more time than has passed.
class SampleClock {
 public:
  // The part of `span` for which there is room, `elapsed` after the start of the run.
  Duration Take(Duration span, Duration elapsed);

 private:
  Duration taken_{};
};

}  // namespace bg
