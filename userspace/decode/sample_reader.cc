#include "userspace/decode/sample_reader.h"

#include "bpf/sample_records.h"
#include "userspace/decode/record_head.h"

namespace bg {
void SampleReader::TellListener(const bg_sample_head& head, const UnwoundStack& stack) {
  SeenStack seen{head.kind == BG_SAMPLE_ON_CPU ? SeenStack::Kind::kOnCpu : SeenStack::Kind::kOffCpu,
                 TimestampFromNs(static_cast<int64_t>(head.time)), static_cast<Pid>(head.pid),
                 Duration(head.span)};
  seen.SetFrames(stack);
  listener_->OnStack(std::move(seen));
}

void SampleReader::Read(Bytes record, EventSink& sink) {
  const auto& head = *reinterpret_cast<const bg_sample_head*>(record.data());
  const Duration span = Duration(head.span);
  const Timestamp time = TimestampFromNs(static_cast<int64_t>(head.time));
  if (head.kind == BG_SAMPLE_STILL_BLOCKED) {
    tracks_.AddStillBlocked(static_cast<Pid>(head.tid), time, span);
    if (listener_ != nullptr) tracks_.Flush(static_cast<Pid>(head.tid), sink);
    return;
  }
  const auto& sample = *reinterpret_cast<const bg_sample*>(record.data());
  frames_.clear();
  if (!(head.flags & BG_NO_USER_STACK)) {
    const UnwoundStack stack = stacks_.Read(record, frames_);
    if (listener_ != nullptr && head.kind != BG_SAMPLE_SILENT) TellListener(head, stack);
  }
  if (sample.kernel_frame_count == BG_MAX_KERNEL_FRAMES) {
    frames_.push_back({catalog_.InternMarker(kCutOffFrame)});
  }
  // All but the first are return addresses, which may lie past the end of their function.
  for (size_t i = sample.kernel_frame_count; i-- > 0;) {
    stacks_.namer().AppendKernel(sample.kernel_frames[i] - (i != 0), frames_);
  }
  if (frames_.empty()) frames_.push_back({catalog_.InternMarker(kCutOffFrame)});

  const Track track{.pid = static_cast<Pid>(head.pid),
                    .tid = static_cast<Pid>(head.tid),
                    .program = TaskName(sample.program),
                    .thread_name = TaskName(sample.name)};
  if (head.kind == BG_SAMPLE_SILENT) {
    tracks_.AddStanding(track, frames_, time, sink);
  } else if (head.kind == BG_SAMPLE_BLOCKED) {
    frames_.push_back({catalog_.InternMarker(kOffCpuFrame, FunctionKind::kOffCpu)});
    tracks_.AddBlocked(track, {.time = time, .frames = frames_, .span = span}, sink);
    if (listener_ != nullptr) tracks_.Flush(track.tid, sink);
  } else {
    tracks_.AddOnCpu(track, {.time = time, .frames = frames_, .span = span}, sink);
  }
}

void SampleReader::ForgetEnded(EventSink& sink) {
  tracks_.ForgetEnded(sink);
  stacks_.processes().ForgetEnded();
}

void SampleReader::Finish(EventSink& sink) {
  tracks_.EndAll(sink);
  for (const Notice& notice : stacks_.Notices()) sink.OnNotice(notice);
}

}  // namespace bg
