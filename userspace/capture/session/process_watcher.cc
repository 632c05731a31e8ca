// A process that wants a hold spins in BPF, where its CPU can run nothing else and no uprobe can
// be attached, since that waits for an RCU grace period. So the spin lasts only until a thread of
// ours, on another CPU, has turned it into a ptrace stop.
#include "userspace/capture/session/process_watcher.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <array>
#include <cstring>
#include <system_error>

#include "userspace/base/thread_priority.h"
#include "userspace/process/task_hold.h"

namespace bg {
namespace {

constexpr Duration kLongestSpin = std::chrono::milliseconds(50);

cpu_set_t AllowedCpus() {
  cpu_set_t allowed{};
  sched_getaffinity(getpid(), sizeof allowed, &allowed);
  return allowed;
}

// Whichever CPU spins, one of these two is free. Empty if there are not two.
std::vector<int> TwoCpus() {
  const cpu_set_t allowed = AllowedCpus();
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE && cpus.size() < 2; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus.size() == 2 ? cpus : std::vector<int>();
}

ProcessChange::Kind ChangeKindOf(uint32_t control_kind) {
  switch (control_kind) {
    case BG_CONTROL_FORK:
      return ProcessChange::Kind::kForked;
    case BG_CONTROL_EXEC:
      return ProcessChange::Kind::kExeced;
    case BG_CONTROL_LOADER:
    case BG_CONTROL_MAIN_THREAD_EXIT:
      return ProcessChange::Kind::kMapped;
    default:
      return ProcessChange::Kind::kGone;
  }
}

}  // namespace

ProcessWatcher::ProcessWatcher(SharedMaps& maps, Handlers handlers, bool holds)
    : maps_(maps), handlers_(std::move(handlers)), stop_(eventfd(0, EFD_CLOEXEC)) {
  for (const int cpu : holds ? TwoCpus() : std::vector<int>()) {
    watchers_.emplace_back([this, cpu] { Watch(cpu); });
    maps_.state().hold_ns = kLongestSpin.count();
  }
  if (watchers_.empty()) watchers_.emplace_back([this] { Watch(std::nullopt); });
}

ProcessWatcher::~ProcessWatcher() {
  maps_.state().hold_ns = 0;
  eventfd_write(stop_.get(), 1);
  for (std::thread& watcher : watchers_) watcher.join();
  holders_.clear();
}

void ProcessWatcher::Watch(std::optional<int> cpu) {
  SetThreadPriority(Priority::kUrgent);
  // A real-time target would keep it from hearing the alarm. The threads of holds must not be so.
  if (!cpu) MakeThreadRealTime(pthread_self(), RealTime::kHighest);
  if (cpu) {
    cpu_set_t only{};
    CPU_SET(*cpu, &only);
    sched_setaffinity(0, sizeof only, &only);
  }
  Ring& ring = maps_.control();
  std::array<pollfd, 2> requests{{{ring.fd(), POLLIN, 0}, {stop_.get(), POLLIN, 0}}};
  while (requests[1].revents == 0) {
    poll(requests.data(), requests.size(), -1);
    const std::lock_guard lock(mutex_);
    maps_.state().unanswered_holds = 0;
    for (; ring.Peek() == Ring::State::kReady; ring.Pop()) {
      bg_control message{};
      std::memcpy(&message, ring.front().data(), sizeof message);
      Handle(message);
    }
    holders_.remove_if([](const std::future<void>& holder) {
      return holder.wait_for(Duration()) == std::future_status::ready;
    });
  }
}

void ProcessWatcher::Handle(const bg_control& message) {
  if (message.kind == BG_CONTROL_ALARM) return handlers_.on_alarm(message.parent != 0);
  const ProcessChange change{ChangeKindOf(message.kind), static_cast<Pid>(message.pid),
                             static_cast<Pid>(message.parent), false,
                             message.kind == BG_CONTROL_MAIN_THREAD_EXIT};
  // To stop a thread that has gone on could interrupt one of its system calls.
  const bool waits =
      message.hold != 0 && maps_.state().released[message.hold % BG_HOLD_SLOTS] != ~message.hold;
  if (!waits) return void(handlers_.on_change(change));
  try {
    // The new thread starts on this CPU, which is known not to be the one that spins.
    holders_.push_back(std::async(std::launch::async, [=, this] { Hold(message, change); }));
  } catch (const std::system_error&) {
    // At a limit on tasks the process goes on, and gets its probes late.
    EndSpin(message);
    handlers_.on_change(change);
  }
}

bool ProcessWatcher::EndSpin(const bg_control& message) {
  volatile uint32_t& released = maps_.state().released[message.hold % BG_HOLD_SLOTS];
  return __atomic_exchange_n(&released, message.hold, __ATOMIC_SEQ_CST) != ~message.hold;
}

void ProcessWatcher::Hold(const bg_control& message, ProcessChange change) {
  // At a fork the parent is held too, or it might fail to ptrace its child.
  const bool is_fork = change.kind == ProcessChange::Kind::kForked;
  std::optional<TaskHold> hold = TaskHold::Take(static_cast<Pid>(message.tid));
  const std::optional<TaskHold> child = is_fork && hold ? TaskHold::Take(change.pid) : std::nullopt;
  const bool was_in_time = EndSpin(message);
  const cpu_set_t allowed = AllowedCpus();
  sched_setaffinity(0, sizeof allowed, &allowed);

  change.is_held = was_in_time && (is_fork ? child.has_value() : hold.has_value());
  if (change.is_held && change.kind == ProcessChange::Kind::kExeced && !hold->RunLoader()) return;
  handlers_.on_change(change).wait();
}

}  // namespace bg
