// Takes our breakpoints out of memory where the kernel will not: out of a copy of probed code, and
// out of bytes that a program saved while they were probed and has put back.
#pragma once

#include <array>

#include "userspace/process/process_memory.h"

namespace bg {

inline constexpr uint8_t kBreakpoint = 0xcc;

using Page = std::array<uint8_t, kPageSize>;

// Whether `found` is `original`, but for breakpoints and a few patches.
bool IsCopyOf(const Page& found, const Page& original);

// Those of `sites`, which are sorted places in the page, where `found` has a breakpoint of ours.
// The same byte among others that differ is part of a patch.
std::vector<size_t> FindBreakpoints(const Page& found, const Page& original,
                                    std::span<const size_t> sites);

struct RepairOutcome {
  bool has_found_code = false;
  size_t repaired = 0;
  size_t failed = 0;
};

// `size` bytes at `address` may hold those of `file` from `offset` on. All three are whole pages.
// `sites` are sorted.
RepairOutcome RepairBreakpoints(ProcessMemory& memory, Address address, uint64_t size, int file,
                                FileOffset offset, std::span<const FileOffset> sites);

}  // namespace bg
