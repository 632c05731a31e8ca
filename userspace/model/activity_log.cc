#include "userspace/model/activity_log.h"

#include <algorithm>
#include <utility>

namespace bg {

void ActivityLog::Add(Activity activity) {
  threads_[activity.thread.tid].push_back(std::move(activity));
  if (++size_ > limit_) Thin();
}

std::vector<Activity> ActivityLog::Take(Pid tid, Timestamp from, Timestamp until) {
  std::vector<Activity> taken;
  const auto thread = threads_.find(tid);
  if (thread == threads_.end()) return taken;
  size_ -= std::erase_if(thread->second, [&](Activity& activity) {
    const Duration time = activity.TimeWithin(from, until);
    if (time == Duration()) return false;
    activity.what.time = time;
    activity.end = std::min(activity.end, until);
    taken.push_back(std::move(activity));
    return true;
  });
  if (thread->second.empty()) threads_.erase(thread);
  return taken;
}

std::vector<Activity> ActivityLog::TakeLast(Pid tid, Timestamp from, Timestamp until) {
  std::vector<Activity> taken = Take(tid, from, until);
  DropUntil(tid, until);
  return taken;
}

std::vector<Activity> ActivityLog::TakeLast(const OrdinaryCalls& calls) {
  if (calls.tid == 0) return {};
  std::vector<Activity> taken = TakeLast(calls.tid, calls.since, calls.until);
  std::erase_if(taken, [](const Activity& each) { return each.what.state == ThreadState::kIdle; });
  return taken;
}

void ActivityLog::DropUntil(Pid tid, Timestamp time) {
  const auto thread = threads_.find(tid);
  if (thread == threads_.end()) return;
  size_ -= std::erase_if(thread->second, [&](const Activity& each) { return each.end <= time; });
  if (thread->second.empty()) threads_.erase(thread);
}

// One that is shorter than the step stays with a chance in proportion to its time, and then stands
// for a whole step. That leaves every sum right on average.
void ActivityLog::Thin() {
  std::vector<Timestamp> ends;
  for (const auto& [tid, activities] : threads_) {
    for (const Activity& activity : activities) ends.push_back(activity.end);
  }
  std::ranges::nth_element(ends, ends.begin() + std::ssize(ends) / 2);
  const Timestamp middle = ends[ends.size() / 2];
  constexpr Duration kLongestStep = Duration::max() / 4;
  for (Duration step = std::chrono::milliseconds(2); size_ > limit_ * 3 / 4; step *= 2) {
    for (auto& [tid, activities] : threads_) {
      size_ -= std::erase_if(activities, [&](Activity& activity) {
        if (activity.end > middle) return false;
        if (step > kLongestStep) return true;
        if (activity.what.time >= step) return false;
        const Duration drawn(std::uniform_int_distribution<int64_t>(1, step.count())(random_));
        activity.is_drawn = true;
        return drawn > std::exchange(activity.what.time, step);
      });
    }
    if (step > kLongestStep) break;
  }
  std::erase_if(threads_, [](const auto& entry) { return entry.second.empty(); });
}

Duration TimeBehindTracer(std::span<const Activity> activities) {
  Duration time{};
  for (const Activity& activity : activities) {
    if (activity.what.state == ThreadState::kBehindTracer) AddCapped(time, activity.what.time);
  }
  return time;
}

}  // namespace bg
