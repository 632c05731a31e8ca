#include "userspace/decode/stack_reader.h"

#include "bpf/sample_records.h"
#include "userspace/decode/record_head.h"

namespace bg {

UnwoundStack StackReader::Read(Bytes record, std::vector<SampledFrame>& frames) {
  const auto& sample = *reinterpret_cast<const bg_sample*>(record.data());
  const Bytes bytes = record.subspan(sizeof sample);
  BG_CHECK(sample.stack.size + sample.other_size == bytes.size());
  const Timestamp time = TimestampFromNs(static_cast<int64_t>(sample.head.time));
  processes_.AdvanceTo(time);
  SampledProcess& process = processes_.GetWithCopies(static_cast<Pid>(sample.head.pid));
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
    if (UnwoundStack again = unwinder_.Unwind(stack, process.space); again.complete)
      unwound = std::move(again);
  }
  if (!unwound.complete) ++cut_off_by_program_[TaskName(sample.program)];
  Name(unwound, process, time, frames);
  return unwound;
}

void StackReader::Read(Pid pid, const StackCopy& stack, std::vector<SampledFrame>& frames) {
  SampledProcess& process = processes_.GetWithCopies(pid);
  Name(unwinder_.Unwind(stack, process.space), process, Now(), frames);
}

void StackReader::Name(const UnwoundStack& stack, SampledProcess& process, Timestamp time,
                       std::vector<SampledFrame>& frames) {
  if (!stack.complete) frames.push_back({catalog_.InternMarker(kCutOffFrame)});
  for (auto frame = stack.frames.rbegin(); frame != stack.frames.rend(); ++frame) {
    if (frame->location) {
      namer_.AppendCode(*frame->location, frames);
    } else if (const std::string_view name = process.JitNameAt(frame->pc, time); !name.empty()) {
      namer_.AppendJit(name, frames);
    } else {
      namer_.AppendUnknown(process.space.MappingAt(frame->pc), frames);
    }
  }
}

std::vector<Notice> StackReader::Notices() const {
  std::vector<Notice> notices = namer_.Notices();
  std::multimap<uint64_t, std::string, std::greater<>> most_first;
  for (const auto& [program, count] : cut_off_by_program_) most_first.emplace(count, program);
  for (const auto& [count, program] : most_first) {
    notices.push_back({Anomaly::kStackCutOff, Now(), count, FormatCount(count) + " in " + program});
  }
  return notices;
}

}  // namespace bg
