// The address spaces of the targets, each as it was at the time of the sample in hand.
#pragma once

#include <memory>
#include <unordered_map>

#include "symbolizer/perf_map.h"
#include "userspace/capture/mapping_feed.h"

namespace bg {

// Whether a process or thread has this id. A zombie still has it.
bool TaskExists(Pid id);

class SampledProcess {
 public:
  SampledProcess(Pid pid, AddressSpace space) : pid_(pid), space_(std::move(space)) {}

  AddressSpace& space() { return space_; }
  // From the process's perf map; empty if that has no name for it. Valid until the next call.
  std::string_view JitNameAt(Address address, Timestamp time);
  // Reads /proc again, unless that was done a moment ago. Says whether it has.
  bool Resynchronize();

 private:
  friend class SampledProcesses;

  Pid pid_;
  AddressSpace space_;
  Pid elder_ = 0;  // The nearest ancestor that was still alive when we heard of the fork.
  bool was_gone_ = false;
  Timestamp synchronized_at_;
  std::unique_ptr<PerfMap> perf_map_;
  Timestamp perf_map_read_at_;
};

class SampledProcesses {
 public:
  SampledProcesses(MappingFeed feed, BinaryCache& binaries)
      : feed_(std::move(feed)), binaries_(binaries) {}

  // From now on, this process and those that it starts.
  Status Follow(Pid pid);
  // Every process of our PID namespace.
  Status FollowAll();

  // Applies the changes up to `time`, which only goes forward.
  void AdvanceTo(Timestamp time);
  // One that was not followed, as when it has just joined a cgroup, is from now on.
  SampledProcess& Get(Pid pid);
  // Drops those that were gone at the last call too: their samples have been handled since.
  void ForgetEnded();

 private:
  SampledProcess& Reset(Pid pid, AddressSpace space);
  void Apply(const MappingChange& change);

  MappingFeed feed_;
  BinaryCache& binaries_;
  bool follows_all_ = false;
  std::unordered_map<Pid, SampledProcess> processes_;
};

}  // namespace bg
