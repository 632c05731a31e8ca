// The instrument that samples stacks: bpf/sampler.bpf.c, and all that reads what it sends.
//
// It numbers its own tracks; beside a tracer, analysis/stacks/sample_joiner.h gives them new
// numbers. Any number of sessions can observe the same targets.
#pragma once

#include <memory>

#include "userspace/capture/session/instrument.h"

namespace bg {

inline constexpr uint64_t kMaxSampleFrequency = 10'000;

struct SamplerOptions {
  uint64_t frequency = 99;  // Samples a second on each CPU: 1 to kMaxSampleFrequency.
  bool off_cpu = false;     // Sample blocked threads too.
  // Only while a budget has muted probes, and only user frames. If the kernel refuses, the run
  // goes on without samples.
  bool between_windows = false;
  uint64_t dwarf_limit = 48 << 20;
  std::optional<uint64_t> buffer_size;  // Each CPU's share of the ring.
};

// Enough for SessionOptions::buffer_size, as the session's rings carry only forks and exits.
inline constexpr uint64_t kSamplingSessionBufferSize = 256 << 10;

std::unique_ptr<Instrument> MakeSampler(const SamplerOptions& options);

}  // namespace bg
