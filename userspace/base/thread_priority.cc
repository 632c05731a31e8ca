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

// From Linux 6.12, a thread that asks for short turns gets a CPU as soon as it wakes, and soon
// gives it back.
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

void SetThreadPriority(Priority priority) {
  static const int kGivenNiceness = getpriority(PRIO_PROCESS, getpid());
  const int niceness = priority == Priority::kOrdinary
                           ? kGivenNiceness
                           : std::min(kGivenNiceness, static_cast<int>(priority));
  SchedulingAttributes attributes{.niceness = niceness, .runtime = kShortestTurnNs};
  if (syscall(SYS_sched_setattr, 0, &attributes, 0) != 0) {
    attributes.niceness = getpriority(PRIO_PROCESS, 0);
    syscall(SYS_sched_setattr, 0, &attributes, 0);
  }
  if (priority == Priority::kUrgent) prctl(PR_SET_TIMERSLACK, 1);
}

void MakeThreadRealTime(pthread_t thread, RealTime level) {
  if (level == RealTime::kNo) return;
  const sched_param priority{level == RealTime::kLowest ? sched_get_priority_min(SCHED_FIFO)
                                                        : sched_get_priority_max(SCHED_FIFO)};
  pthread_setschedparam(thread, SCHED_FIFO, &priority);
}

}  // namespace bg
