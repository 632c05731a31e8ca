#pragma once

#include "bpf/records.h"
#include "userspace/model/hit.h"

namespace bg {

inline RecordHead HeadOf(const bg_head& head) {
  return {TimestampFromNs(static_cast<int64_t>(head.time)), static_cast<Pid>(head.tid),
          head.sequence};
}

}  // namespace bg
