// Sums up the calls that --slower-than drops, with their activities.
#pragma once

#include <map>

#include "userspace/model/event.h"
#include "userspace/model/path_times.h"

namespace bg {

class OrdinarySums {
 public:
  explicit OrdinarySums(EventSink& sink) : sink_(sink) {}

  void Add(const OrdinaryCalls& calls, std::span<const Activity> activities) {
    Sum& sum = sums_[calls.function];
    if (sum.calls.count == 0) sum.calls.since = calls.since;
    sum.calls.until = std::max(sum.calls.until, calls.until);
    sum.calls.count += calls.count;
    AddCapped(sum.calls.total, calls.total);
    for (const PathTime& part : calls.parts) sum.parts.Add(part);
    for (const Activity& activity : activities) sum.parts.Add(activity.what);
    if (sum.parts.size() >= kMostParts) Flush();
  }

  void FlushIfDue(Timestamp now) {
    if (now - flushed_at_ < kPeriod) return;
    flushed_at_ = now;
    Flush();
  }

  void Flush() {
    for (auto& [function, sum] : std::exchange(sums_, {})) {
      sum.calls.function = function;
      sum.calls.parts = sum.parts.List();
      sink_.OnOrdinaryCalls(sum.calls);
    }
  }

 private:
  static constexpr Duration kPeriod = std::chrono::seconds(2);
  static constexpr size_t kMostParts = 2000;

  struct Sum {
    OrdinaryCalls calls;
    PathTimes parts;
  };

  EventSink& sink_;
  std::map<FunctionId, Sum> sums_;
  Timestamp flushed_at_;
};

}  // namespace bg
