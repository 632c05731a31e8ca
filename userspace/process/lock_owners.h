// Which thread has what a thread waits for in a futex, by the layout of the C library's locks.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "userspace/base/units.h"

namespace bg {

struct FutexWait {
  // What the names on its stack tell.
  enum class Hint : uint8_t { kNone, kMutex, kReadWriteLock, kJoin, kOther };

  Pid pid = 0;
  Pid tid = 0;
  Address address = 0;
  uint32_t operation = 0;
  uint32_t value = 0;
  Hint hint = Hint::kNone;
};

struct LockOwner {
  std::string lock;  // "the mutex at 0x4040".
  Pid tid = 0;       // Zero if the lock does not say, or its owner is no target.
  bool has_ended = false;

  bool operator==(const LockOwner&) const = default;
};

class LockOwners {
 public:
  // `threads` has the process of each thread of the targets.
  explicit LockOwners(std::map<Pid, Pid> threads) : threads_(std::move(threads)) {}

  // Nothing if it is no lock, as a condition variable is not.
  std::optional<LockOwner> Find(const FutexWait& wait);
  // The cycles among them. The waits were seen one after another, so a cycle counts only if all its
  // threads stay asleep while its locks are read again.
  std::vector<std::vector<Pid>> FindDeadlocks(std::span<const FutexWait> waits);

 private:
  // From an id in the process's own PID namespace, which is what its locks hold.
  LockOwner OwnerWithId(const FutexWait& wait, std::string lock, uint32_t id);
  const std::map<uint32_t, Pid>& ThreadsBeside(Pid pid);

  const std::map<Pid, Pid> threads_;
  std::map<Pid, std::string> namespaces_;
  std::map<std::string, std::map<uint32_t, Pid>> by_namespace_;
};

}  // namespace bg
