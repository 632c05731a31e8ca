// Extends the plans of large files, on a thread that gives way to the targets.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "userspace/budget/probes.h"
#include "userspace/plan/process_plan.h"

namespace bg {

class PlanWorker {
 public:
  struct Job {
    FileKey file = 0;
    std::shared_ptr<const FilePlan> plan;  // The extended one, once the job is done.
    PlanOptions options;
    size_t capacity = 0;
    std::vector<FunctionKey> keys;
    std::vector<const Symbol*> symbols;
    Duration cpu_time{};
  };

  // `on_done` is called on the worker's thread.
  PlanWorker(const Selection& selection, std::function<void(Job)> on_done)
      : selection_(selection), on_done_(std::move(on_done)) {}

  void Add(Job job);

 private:
  void Work(const std::stop_token& stop);

  const Selection& selection_;
  const std::function<void(Job)> on_done_;
  std::mutex mutex_;
  std::condition_variable_any has_jobs_;
  std::deque<Job> jobs_;
  std::jthread thread_;  // Started by the first job. The job in hand is given up at the end.
};

}  // namespace bg
