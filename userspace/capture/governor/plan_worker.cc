#include "userspace/capture/governor/plan_worker.h"

#include <fmt/core.h>

#include "userspace/base/cpu_time.h"
#include "userspace/base/log.h"
#include "userspace/base/thread_priority.h"
#include "userspace/plan/partial_plan.h"

namespace bg {

void PlanWorker::Add(Job job) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back(std::move(job));
  has_jobs_.notify_one();
  if (thread_.joinable()) return;
  try {
    thread_ = std::jthread([this](const std::stop_token& stop) { Work(stop); });
  } catch (const std::system_error&) {
    LogWarning(
        "cannot start a thread to plan probes, so large files are only sampled; raise the limit on "
        "tasks");
  }
}

void PlanWorker::Work(const std::stop_token& stop) {
  SetThreadPriority(Priority::kOrdinary);
  std::unique_lock lock(mutex_);
  while (has_jobs_.wait(lock, stop, [this] { return !jobs_.empty(); })) {
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    const Timestamp start = Now();
    const Duration cpu_before = CpuTime();
    job.options.limits.stop = stop;
    job.plan = std::make_shared<FilePlan>(
        Extended(*job.plan, job.symbols, selection_, job.options, job.capacity));
    if (stop.stop_requested()) return;
    job.cpu_time = CpuTime() - cpu_before;
    LogDetail(fmt::format("planned {} of {} in {}", CountOf(job.symbols.size(), "function"),
                          job.plan->binary->name(), FormatDuration(Now() - start)));
    on_done_(std::move(job));
    lock.lock();
  }
}

}  // namespace bg
