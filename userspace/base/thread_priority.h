// How a thread of ours stands against the targets' for a CPU. Each does what it is allowed to.
#pragma once

#include <pthread.h>

namespace bg {

// Makes the calling thread run ahead of the targets. The rings fill for as long as it waits.
void RaiseThreadPriority();
// For one that works in short bursts, and for which each wait keeps hot probes in a target. Threads
// that it starts are the same.
void MakeThreadUrgent();
// Makes it run ahead of real-time targets too.
void MakeThreadRealTime(pthread_t thread);
// Makes the calling thread give way to the targets.
void LowerThreadPriority();

}  // namespace bg
