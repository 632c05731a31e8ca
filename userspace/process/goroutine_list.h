// The goroutines of a running Go program, from its memory. It need have no symbols.
#pragma once

#include <string>
#include <vector>

#include "symbolizer/address_space.h"
#include "symbolizer/frame_rules.h"

namespace bg {

struct Goroutine {
  uint64_t id = 0;
  std::string state;  // In Go's words: "runnable", "chan receive".
  Registers registers;
  // From the stack pointer up. Empty if it is running, or did not keep still to be read.
  std::vector<uint8_t> stack;
};

// Empty if the process has no Go code. Fails if it has, and its list is not found.
Result<std::vector<Goroutine>> ReadGoroutines(Pid pid, AddressSpace& space);

}  // namespace bg
