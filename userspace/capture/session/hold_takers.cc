#include "userspace/capture/session/hold_takers.h"

#include <sched.h>
#include <sys/eventfd.h>

#include <system_error>

#include "userspace/base/thread_priority.h"
#include "userspace/process/task_hold.h"

namespace bg {
namespace {

constexpr Duration kLongestSpin = std::chrono::milliseconds(50);
// So that one hold at a time needs no new thread.
constexpr int kTakersAtPost = 2;

cpu_set_t AllowedCpus() {
  cpu_set_t allowed{};
  sched_getaffinity(getpid(), sizeof allowed, &allowed);
  return allowed;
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

ProcessChange ChangeOf(const bg_control& message) {
  return {ChangeKindOf(message.kind), static_cast<Pid>(message.pid),
          static_cast<Pid>(message.parent), false, message.kind == BG_CONTROL_MAIN_THREAD_EXIT};
}

HoldTakers::HoldTakers(SharedMaps& maps, Handler on_change, TouchHandler on_touch,
                       bool holds_new_code)
    : maps_(maps),
      on_change_(std::move(on_change)),
      on_touch_(std::move(on_touch)),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  const cpu_set_t allowed = AllowedCpus();
  const bool has_one_cpu = CPU_COUNT(&allowed) == 1;
  int cpu = 0;
  for (Post& post : std::span(posts_).first(has_one_cpu ? 1 : posts_.size())) {
    while (!CPU_ISSET(cpu, &allowed)) ++cpu;
    post.cpu = cpu++;
    for (int count = 0; count < kTakersAtPost; ++count) AddTaker(post);
  }
  maps_.state().only_cpu = has_one_cpu ? posts_[0].cpu : UINT32_MAX;
  if (holds_new_code && !has_one_cpu) maps_.state().hold_ns = kLongestSpin.count();
}

HoldTakers::~HoldTakers() {
  maps_.state().hold_ns = 0;
  maps_.state().unanswered_holds = BG_MAX_UNANSWERED_HOLDS;
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  eventfd_write(stop_.get(), 1);
  takers_.clear();
}

void HoldTakers::AddTaker(Post& post) {
  const std::lock_guard lock(mutex_);
  if (is_stopping_) return;
  takers_.remove_if([](const std::future<void>& taker) {
    return taker.wait_for(Duration()) == std::future_status::ready;
  });
  ++post.waiting;
  try {
    takers_.push_back(std::async(std::launch::async, [this, &post] { Work(post); }));
  } catch (const std::system_error&) {
    // At a limit on tasks, a process that finds no taker goes on and gets its probes late.
    --post.waiting;
  }
}

void HoldTakers::Work(Post& post) {
  while (const std::optional<bg_control> request = WaitForRequest(post)) {
    maps_.state().unanswered_holds = 0;
    request->kind >= BG_CONTROL_DEBUGGER ? HoldAtTouch(*request, post) : Hold(*request, post);
    if (post.waiting++ >= kTakersAtPost) break;
  }
  --post.waiting;
}

std::optional<bg_control> HoldTakers::WaitForRequest(const Post& post) {
  cpu_set_t only{};
  CPU_SET(post.cpu, &only);
  SetThreadPriority(Priority::kUrgent);
  // Or a second process could preempt it, and spin, when it has claimed the request of a first.
  MakeThreadRealTime(pthread_self(), RealTime::kHighest);
  sched_setaffinity(0, sizeof only, &only);
  bg_control request{};
  while (maps_.hold_requests().Wait(stop_.get())) {
    if (maps_.hold_requests().Claim(&request, sizeof request)) return request;
  }
  return std::nullopt;
}

// A thread that does not spin shares our only CPU, and has been preempted by this one.
bool HoldTakers::Waits(const bg_control& request) const {
  if (request.hold == 0) return true;
  // After so many more, its slot tells of another.
  return maps_.state().holds - request.hold < BG_HOLD_SLOTS &&
         maps_.state().released[request.hold % BG_HOLD_SLOTS] != ~request.hold;
}

bool HoldTakers::EndSpin(const bg_control& request) {
  if (request.hold == 0) return true;
  volatile uint32_t& released = maps_.state().released[request.hold % BG_HOLD_SLOTS];
  return __atomic_exchange_n(&released, request.hold, __ATOMIC_SEQ_CST) != ~request.hold;
}

void HoldTakers::LeavePost(Post& post) {
  const cpu_set_t allowed = AllowedCpus();
  sched_setaffinity(0, sizeof allowed, &allowed);
  SetThreadPriority(Priority::kUrgent);
  if (--post.waiting == 0) AddTaker(post);
}

void HoldTakers::HoldAtTouch(const bg_control& request, Post& post) {
  const bool waits = Waits(request);
  std::optional<TaskHold> hold =
      waits ? TaskHold::Take(static_cast<Pid>(request.tid)) : std::nullopt;
  bool has_gone_on = false;
  const auto go_on = [&] {
    if (std::exchange(has_gone_on, true)) return;
    if (waits) EndSpin(request);
    LeavePost(post);
    if (hold) hold->WaitForStop();
  };
  const bool is_news = on_touch_(request, hold.has_value(), go_on);
  go_on();
  const auto pid = static_cast<Pid>(request.pid);
  if (is_news) return on_change_({ProcessChange::Kind::kTouched, pid}).wait();
  on_change_({ProcessChange::Kind::kMapped, pid});
}

void HoldTakers::Hold(const bg_control& request, Post& post) {
  __atomic_store_n(&maps_.state().unanswered_holds, 0, __ATOMIC_RELAXED);
  ProcessChange change = ChangeOf(request);
  const bool waits = Waits(request);
  std::optional<TaskHold> hold =
      waits ? TaskHold::Take(static_cast<Pid>(request.tid)) : std::nullopt;
  // At a fork the parent is held too, or it might fail to ptrace its child.
  const bool is_fork = change.kind == ProcessChange::Kind::kForked;
  const std::optional<TaskHold> child = is_fork && hold ? TaskHold::Take(change.pid) : std::nullopt;
  const bool was_in_time = waits && EndSpin(request);
  LeavePost(post);
  change.is_held = was_in_time && (is_fork ? child.has_value() : hold.has_value());
  if (!change.is_held || change.kind != ProcessChange::Kind::kExeced)
    return on_change_(change).wait();
  std::unique_lock lock(mutex_);
  const auto entry = held_at_exec_.insert(change.pid);
  lock.unlock();
  if (hold->RunLoader()) on_change_(change).wait();
  lock.lock();
  held_at_exec_.erase(entry);
}

bool HoldTakers::HoldsAtExec(Pid pid) {
  const std::lock_guard lock(mutex_);
  return held_at_exec_.contains(pid);
}

}  // namespace bg
