// Owners for what libbpf makes, and its failures as our errors.
#pragma once

#include <bpf/libbpf.h>

#include <memory>

#include "userspace/base/result.h"

namespace bg {

template <typename T>
struct SkeletonDeleter {
  void operator()(T* skeleton) const { T::destroy(skeleton); }
};

// A bpftool skeleton: Skeleton<probes_bpf>.
template <typename T>
using Skeleton = std::unique_ptr<T, SkeletonDeleter<T>>;

struct BpfLinkDeleter {
  void operator()(bpf_link* link) const { bpf_link__destroy(link); }
};
using BpfLink = std::unique_ptr<bpf_link, BpfLinkDeleter>;

// Sends libbpf's messages to --verbose.
void QuietenLibbpf();
// For a failed call into libbpf, with the hint that fits `code`.
Failure FailBpf(int code, std::string_view what);

template <typename T>
Result<Skeleton<T>> OpenSkeleton() {
  QuietenLibbpf();
  Skeleton<T> skeleton(T::open());
  if (!skeleton) return FailBpf(errno, "cannot open the BPF programs");
  return skeleton;
}

// Runs the program of a task iterator for each task. Says whether that worked.
bool RunIterator(bpf_link* link);

// Shared memory of a BPF map.
class MapMemory {
 public:
  MapMemory() = default;
  static Result<MapMemory> Map(int fd, size_t size, size_t offset, bool writable);

  template <typename T>
  T* as() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  std::shared_ptr<void> memory_;
};

}  // namespace bg
