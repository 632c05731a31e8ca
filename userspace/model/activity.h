// What the scheduler tells of a thread's time: where it ran, where it was blocked and by whom, and
// when it waited for a CPU. Recordings store the numbers of the enumerators here.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "userspace/base/units.h"
#include "userspace/model/catalog.h"

namespace bg {

enum class ThreadState : uint8_t {
  kRunning = 0,
  kBlocked = 1,
  kRunnable = 2,      // It waits for a CPU.
  kIdle = 3,          // Blocked where it waits for work.
  kBehindTracer = 4,  // It waits for us, which is no part of its own time.
};

// Outermost first. It ends with a system call or a page fault if the thread was in one.
using CallPath = std::vector<FunctionId>;

struct PathTime {
  ThreadState state = ThreadState::kRunning;
  CallPath path;
  Duration time{};

  bool operator==(const PathTime&) const = default;
};

struct ThreadName {
  Pid pid = 0;  // Zero if it is no target.
  Pid tid = 0;
  std::string name;

  bool operator==(const ThreadName&) const = default;
};

// A link of a wait chain: a thread that woke the one before it.
struct Waker {
  ThreadName thread;
  Timestamp woke_at;
  CallPath waking_path;  // Where it was then. Empty if its stack was not taken.
  PathTime meanwhile;    // What it did for most of the wait. Its time is zero if that is not known.

  bool operator==(const Waker&) const = default;
};

// A longer chain has only its last link after these.
inline constexpr size_t kUnbrokenLinks = 8;

// A piece of a thread's time. It reaches a sink before the end of any call that it lies in.
struct Activity {
  ThreadName thread;
  Timestamp end;
  // It stands for `what.time`, but was drawn at random from shorter pieces, and lies at `end`.
  bool is_drawn = false;
  PathTime what;
  // Of a block: its waker, that one's waker, and so on up to the thread that was at work or asleep
  // on something else. Of a wait for a CPU: the thread that had the CPU last.
  std::vector<Waker> chain;

  // The part of its time that falls between the two.
  Duration TimeWithin(Timestamp from, Timestamp until) const;

  bool operator==(const Activity&) const = default;
};

// Calls or stretches that were left out for being quick, as a measure for the slow ones.
struct OrdinaryCalls {
  FunctionId function = 0;
  // If it names a thread, the parts are that thread's activities from `since` to `until`.
  Pid tid = 0;
  Timestamp since;
  Timestamp until;
  uint64_t count = 0;
  Duration total{};
  std::vector<PathTime> parts;

  bool operator==(const OrdinaryCalls&) const = default;
};

// The state that has the most time, with the longest path that holds most of that.
PathTime DominantPath(std::span<const PathTime> parts);

// A stretch is a thread's time between two waits for work. It is a call of a marker, of which each
// loop has its own. `waiter` is the name of the function that waits.
FunctionId InternStretch(Catalog& catalog, std::string_view waiter, uint64_t loop);
bool IsStretch(const Function& function);
std::string_view WaiterOfStretch(const Function& function);

}  // namespace bg
