#include "userspace/capture/attach/link_closer.h"

#include <pthread.h>

#include <system_error>

#include "userspace/base/cpu_time.h"
#include "userspace/base/thread_priority.h"

namespace bg {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostClosers = 128;
// A link with fewer probes is closed without waiting for its turn.
constexpr size_t kManyProbes = 160;
// A thread that has used less for each probe and is asleep has not begun to remove them.
constexpr Duration kLeastTimeForProbe = 200ns;
constexpr Duration kLongestWaitToBegin = 50ms;

}  // namespace

LinkCloser::~LinkCloser() {
  WaitUntilClosed();
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  has_work_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void LinkCloser::Close(std::unique_ptr<ProbeLink> link) {
  if (!link) return;
  const std::lock_guard lock(mutex_);
  if (unfinished_ >= workers_.size() && workers_.size() < kMostClosers) {
    try {
      workers_.emplace_back([this] { Work(); });
    } catch (const std::system_error&) {
      // At a limit on tasks, those that there are must do, or else the caller.
      if (workers_.empty()) return link.reset();
    }
  }
  waiting_.push_back(std::move(link));
  ++unfinished_;
  has_work_.notify_one();
}

size_t LinkCloser::unfinished() {
  const std::lock_guard lock(mutex_);
  return unfinished_;
}

void LinkCloser::MakeRealTime() {
  const std::lock_guard lock(mutex_);
  is_real_time_ = true;
  for (std::thread& worker : workers_) MakeThreadRealTime(worker.native_handle());
}

void LinkCloser::WaitUntilClosed() {
  std::unique_lock lock(mutex_);
  is_idle_.wait(lock, [this] { return unfinished_ == 0; });
}

// Each probe's removal takes a lock that is global to the kernel. Threads that take turns at it for
// every probe are several times slower than one alone. So the next link waits until the thread
// before has stopped using the CPU, which it does once its probes are gone.
uint64_t LinkCloser::TakeTurn(size_t probe_count) {
  const std::lock_guard lock(turn_mutex_);
  for (Duration before = -1ns; finished_turn_ < turn_.number; std::this_thread::sleep_for(100us)) {
    const Duration used = CpuTime(turn_.clock) - turn_.cpu_at_start;
    const bool has_begun = used >= turn_.least_work || Now() - turn_.start > kLongestWaitToBegin;
    if (std::exchange(before, used) == used && has_begun) break;
  }
  pthread_getcpuclockid(pthread_self(), &turn_.clock);
  turn_.cpu_at_start = CpuTime(turn_.clock);
  turn_.least_work = probe_count * kLeastTimeForProbe;
  turn_.start = Now();
  return ++turn_.number;
}

void LinkCloser::Work() {
  std::unique_lock lock(mutex_);
  is_real_time_ ? MakeThreadRealTime(pthread_self()) : MakeThreadUrgent();
  while (true) {
    has_work_.wait(lock, [this] { return is_ending_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    std::unique_ptr<ProbeLink> link = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    const uint64_t turn = link->probe_count >= kManyProbes ? TakeTurn(link->probe_count) : 0;
    link.reset();
    if (turn != 0) finished_turn_ = std::max(turn, finished_turn_.load());
    lock.lock();
    if (--unfinished_ == 0) is_idle_.notify_all();
  }
}

}  // namespace bg
