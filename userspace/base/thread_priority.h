// How a thread of ours stands against the targets' for a CPU. Each does what it is allowed to.
#pragma once

#include <pthread.h>

#include <cstdint>

namespace bg {

enum class Priority : int8_t {
  kOrdinary = 0,
  // For long work that the user is waiting for. Any higher, and a target's thread on the same CPU
  // would stand still for most of that time.
  kFavoured = -3,
  // For reading rings, which fill for as long as it waits.
  kRaised = -10,
  // For short bursts of work, where each wait keeps hot probes in a target.
  kUrgent = -20,
};
// Of the calling thread. Threads that it starts are the same.
void SetThreadPriority(Priority priority);

// A real-time thread never waits for an ordinary one. But it takes that one's CPU even if another
// is idle, so it is only for where an urgent thread has been kept waiting.
enum class RealTime : uint8_t { kNo, kLowest, kHighest };
void MakeThreadRealTime(pthread_t thread, RealTime level);

}  // namespace bg
