#include "userspace/decode/sample_reader.h"

#include <cstring>

#include "bpf/sample_records.h"

namespace bg {
namespace {

std::string SampledName(std::span<const char> name) {
  return {name.data(), ::strnlen(name.data(), name.size())};
}

}  // namespace

UnwoundStack SampleReader::Unwind(const bg_sample& sample, Bytes bytes, SampledProcess& process) {
  BG_CHECK(sample.stack.size + sample.other_size == bytes.size());
  std::vector<HijackedReturn> hijacked;
  for (const bg_hijacked_return& pending : std::span(sample.hijacked, sample.hijacked_count)) {
    hijacked.push_back({pending.slot, pending.original});
  }
  StackCopy stack{.start = sample.stack.start,
                  .bytes = bytes.first(sample.stack.size),
                  .hijacked = hijacked,
                  .other_start = sample.other_start,
                  .other_bytes = bytes.last(sample.other_size)};
  std::ranges::copy(sample.stack.registers, stack.registers.values.begin());
  uint64_t& instruction = stack.registers.values[Registers::kInstructionPointer];

  // The kernel tells of no mapping that mremap moves, nor of any after a set-user-id exec.
  if (!process.space.MappingAt(instruction)) process.Resynchronize();
  UnwoundStack unwound = unwinder_.Unwind(stack, process.space);
  // From a uprobe's trap until its handler runs, the probed instruction only seems to have run.
  if (!unwound.complete && (sample.head.flags & BG_AFTER_BREAKPOINT)) {
    --instruction;
    if (UnwoundStack again = unwinder_.Unwind(stack, process.space); again.complete) return again;
  }
  return unwound;
}

void SampleReader::AppendUserFrames(const bg_sample& sample, Bytes bytes, Timestamp time) {
  processes_.AdvanceTo(time);
  SampledProcess& process = processes_.GetWithCopies(static_cast<Pid>(sample.head.pid));
  const UnwoundStack stack = Unwind(sample, bytes, process);
  if (listener_ != nullptr) {
    SeenStack seen{
        sample.head.kind == BG_SAMPLE_ON_CPU ? SeenStack::Kind::kOnCpu : SeenStack::Kind::kOffCpu,
        time, process.pid, Duration(sample.head.span)};
    seen.SetFrames(stack);
    listener_->OnStack(std::move(seen));
  }
  if (!stack.complete) {
    frames_.push_back({catalog_.InternMarker(kCutOffFrame)});
    ++cut_off_by_program_[SampledName(sample.program)];
  }
  for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend(); ++frame) {
    if (frame->location) {
      namer_.AppendCode(*frame->location, frames_);
    } else if (const std::string_view name = process.JitNameAt(frame->pc, time); !name.empty()) {
      namer_.AppendJit(name, frames_);
    } else {
      namer_.AppendUnknown(process.space.MappingAt(frame->pc), frames_);
    }
  }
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
  if (!(head.flags & BG_NO_USER_STACK))
    AppendUserFrames(sample, record.subspan(sizeof sample), time);
  if (sample.kernel_frame_count == BG_MAX_KERNEL_FRAMES) {
    frames_.push_back({catalog_.InternMarker(kCutOffFrame)});
  }
  // All but the first are return addresses, which may lie past the end of their function.
  for (size_t i = sample.kernel_frame_count; i-- > 0;) {
    namer_.AppendKernel(sample.kernel_frames[i] - (i != 0), frames_);
  }
  if (frames_.empty()) frames_.push_back({catalog_.InternMarker(kCutOffFrame)});

  const Track track{.pid = static_cast<Pid>(head.pid),
                    .tid = static_cast<Pid>(head.tid),
                    .program = SampledName(sample.program),
                    .thread_name = SampledName(sample.name)};
  if (head.kind == BG_SAMPLE_BLOCKED) {
    frames_.push_back({catalog_.InternMarker(kOffCpuFrame, FunctionKind::kOffCpu)});
    tracks_.AddBlocked(track, {.time = time, .frames = frames_, .span = span}, sink);
    if (listener_ != nullptr) tracks_.Flush(track.tid, sink);
  } else {
    tracks_.AddOnCpu(track, {.time = time, .frames = frames_, .span = span}, sink);
  }
}

void SampleReader::ForgetEnded(EventSink& sink) {
  tracks_.ForgetEnded(sink);
  processes_.ForgetEnded();
}

void SampleReader::Finish(EventSink& sink) {
  tracks_.EndAll(sink);
  for (const Notice& notice : namer_.Notices()) sink.OnNotice(notice);
  std::multimap<uint64_t, std::string, std::greater<>> most_first;
  for (const auto& [program, count] : cut_off_by_program_) most_first.emplace(count, program);
  for (const auto& [count, program] : most_first) {
    sink.OnNotice({Anomaly::kStackCutOff, Now(), count, FormatCount(count) + " in " + program});
  }
}

}  // namespace bg
