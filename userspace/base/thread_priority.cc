#include "userspace/base/thread_priority.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace bg {
namespace {

constexpr int kRaisedNiceness = -10;
constexpr int kUrgentNiceness = -20;
constexpr int kLoweredNiceness = 5;
// From Linux 6.12, a thread that asks for short turns gets a CPU as soon as it wakes.
constexpr uint64_t kShortestTurnNs = 100'000;

// The kernel's struct sched_attr, which Debian 12's C library lacks.
struct SchedulingAttributes {
  uint32_t size = sizeof(SchedulingAttributes);
  uint32_t policy = SCHED_OTHER;
  uint64_t flags = 0;
  int32_t niceness = 0;
  uint32_t priority = 0;
  uint64_t runtime = 0;
  uint64_t deadline = 0;
  uint64_t period = 0;
};

}  // namespace

void RaiseThreadPriority() {
  static const int kNiceness = std::min(getpriority(PRIO_PROCESS, 0), kRaisedNiceness);
  setpriority(PRIO_PROCESS, gettid(), kNiceness);
}

void MakeThreadUrgent() {
  SchedulingAttributes attributes{.niceness = kUrgentNiceness, .runtime = kShortestTurnNs};
  if (syscall(SYS_sched_setattr, 0, &attributes, 0) != 0) {
    attributes.niceness = getpriority(PRIO_PROCESS, 0);
    syscall(SYS_sched_setattr, 0, &attributes, 0);
  }
  prctl(PR_SET_TIMERSLACK, 1);
}

void MakeThreadRealTime(pthread_t thread) {
  const sched_param highest{sched_get_priority_max(SCHED_FIFO)};
  pthread_setschedparam(thread, SCHED_FIFO, &highest);
}

void LowerThreadPriority() {
  SchedulingAttributes attributes{.niceness = kLoweredNiceness};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace bg
