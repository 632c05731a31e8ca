#pragma once

#include <ctime>

#include "userspace/base/units.h"

namespace bg {

// Of the calling thread, or of the one whose clock this is.
inline Duration CpuTime(clockid_t clock = CLOCK_THREAD_CPUTIME_ID) {
  timespec now{};
  clock_gettime(clock, &now);
  return std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec);
}

}  // namespace bg
