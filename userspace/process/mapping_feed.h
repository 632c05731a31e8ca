// The kernel's own account of forks, execs and new code mappings, from perf's side-band records.
// Unlike /proc, it still tells of a process that has gone, and it holds no process up.
#pragma once

#include <memory>
#include <vector>

#include "symbolizer/address_space.h"

namespace bg {

struct MappingChange {
  enum class Kind : uint8_t { kFork, kExec, kMap, kLost };

  Kind kind = Kind::kLost;
  Timestamp time;
  Pid pid = 0;
  Pid parent = 0;  // Of a fork.
  Mapping mapping;
};

class MappingFeed {
 public:
  static Result<MappingFeed> Open(int cpus);

  // Of this process and those that it starts from now on. A change may then be told twice.
  Status Watch(Pid pid);
  // Of every process in our PID namespace.
  Status WatchAll();

  // The changes up to `time`, which has passed, oldest first. Later ones are kept for the next
  // call, as what led to them may be in a buffer that was read a moment too soon.
  std::vector<MappingChange> TakeUpTo(Timestamp time);

 private:
  struct Unmap {
    void operator()(void* pages) const;
  };
  struct Buffer {
    int cpu = 0;
    UniqueFd owner;
    std::unique_ptr<void, Unmap> pages;
  };

  Status AddEvents(Pid tid);
  void Read(Buffer& buffer);

  std::vector<Buffer> buffers_;
  std::vector<UniqueFd> events_;
  bool watches_all_ = false;
  std::vector<MappingChange> changes_;
};

}  // namespace bg
