// Where every thread and goroutine of the targets stands at one moment.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "userspace/model/event.h"

namespace bg {

struct DumpedStack {
  Track track;  // For a goroutine only the pid and the program are set.
  uint64_t goroutine = 0;
  // "running", "runnable", "blocked" or "stopped"; for a goroutine, Go's own words.
  std::string state;
  std::string system_call;           // Such as "futex". Empty if it is in none.
  std::vector<SampledFrame> frames;  // Outermost first. Empty if they could not be read.
  // What it waits for, such as "the mutex at 0x4040", and the thread that has that. Zero if that is
  // not known.
  std::string awaited;
  Pid waits_for_tid = 0;
  bool is_join = false;
  bool has_lost_owner = false;  // The owner has ended.
};

struct ThreadDump {
  const Catalog* catalog = nullptr;
  std::vector<DumpedStack> stacks;
  // In each, a thread waits for the next and the last for the first.
  std::vector<std::vector<Pid>> deadlocks;
  std::vector<Notice> notices;
};

}  // namespace bg
