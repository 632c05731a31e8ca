// Walks a copy of a user stack with .eh_frame, and with frame pointers where there is none.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "symbolizer/address_space.h"

namespace bg {

// By DWARF number: rax rdx rcx rbx rsi rdi rbp rsp r8 to r15, then rip.
struct Registers {
  static constexpr size_t kFramePointer = 6;
  static constexpr size_t kStackPointer = 7;
  static constexpr size_t kInstructionPointer = 16;

  std::array<uint64_t, 17> values{};
};

// A return address that a uretprobe has replaced with the kernel's trampoline.
struct HijackedReturn {
  Address slot = 0;
  Address original = 0;
};

struct StackCopy {
  Registers registers;
  Address start = 0;  // Of `bytes`: at or a little below the stack pointer.
  Bytes bytes;
  std::span<const HijackedReturn> hijacked;
};

struct UnwoundFrame {
  // An address inside the instruction that the frame is at: for a caller, inside its call.
  Address pc = 0;
  std::optional<Location> location;  // Of `pc`.
  // Where the frame's return address is stored, and its value. Zero for the last frame found.
  Address return_slot = 0;
  Address return_address = 0;
};

struct UnwoundStack {
  std::vector<UnwoundFrame> frames;  // Innermost first.
  bool complete = false;             // It reaches the first frame of its thread or goroutine.
};

// Caches the rules that it has worked out. Belongs to one thread.
class Unwinder {
 public:
  Unwinder();
  ~Unwinder();

  UnwoundStack Unwind(const StackCopy& stack, AddressSpace& space);

 private:
  struct Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace bg
