// Turns the sampler's records into named stacks. The copies of the stacks go no further.
#pragma once

#include "symbolizer/unwinder.h"
#include "userspace/decode/frame_namer.h"
#include "userspace/decode/sample_tracks.h"
#include "userspace/decode/stack_listener.h"
#include "userspace/process/sampled_processes.h"

struct bg_sample;

namespace bg {

class SampleReader {
 public:
  // With a listener it reads beside probes: the listener hears of each stack, frames have no lines,
  // and no sample is held back.
  SampleReader(ProcessJournal& journal, BinaryCache& binaries, Catalog& catalog,
               uint64_t dwarf_limit, StackListener* listener)
      : processes_(journal, binaries),
        catalog_(catalog),
        listener_(listener),
        namer_(catalog, listener == nullptr ? std::optional(dwarf_limit) : std::nullopt) {}

  void Read(Bytes record, EventSink& sink);
  // No record from before `time` is left.
  void OnCaughtUp(Timestamp time) { processes_.AdvanceTo(time); }
  // Each about once a second, the second only when all records have been read.
  void Flush(EventSink& sink) { tracks_.Flush(sink); }
  void ForgetEnded(EventSink& sink);
  void Finish(EventSink& sink);

 private:
  UnwoundStack Unwind(const bg_sample& sample, Bytes bytes, SampledProcess& process);
  void AppendUserFrames(const bg_sample& sample, Bytes bytes, Timestamp time);

  SampledProcesses processes_;
  Catalog& catalog_;
  StackListener* listener_;
  Unwinder unwinder_;
  FrameNamer namer_;
  SampleTracks tracks_;
  std::vector<SampledFrame> frames_;
  std::map<std::string, uint64_t> cut_off_by_program_;
};

}  // namespace bg
