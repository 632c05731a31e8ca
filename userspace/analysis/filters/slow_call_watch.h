#pragma once

#include <algorithm>
#include <functional>
#include <set>
#include <vector>

#include "userspace/analysis/filters/name_pattern.h"
#include "userspace/model/muted_functions.h"
#include "userspace/model/span.h"

namespace bg {

struct LatencyLimit {
  NamePattern function;
  Duration limit{};
};

// Tells of each call that ends after taking longer than its function's limit.
//
// One stall, such as a lock that is held for long, makes the calls of several threads slow, and
// they end one after another. So the owner can wait for those that were under way with the first,
// and then have the watch excuse the time that has passed.
class SlowCallWatch final : public SpanSink {
 public:
  using Listener = std::function<void(const Span&)>;

  SlowCallWatch(const std::vector<LatencyLimit>& limits, const Catalog& catalog, Listener listener)
      : listener_(std::move(listener)), muted_(catalog) {
    for (const auto& [function, limit] : limits) {
      limits_.emplace_back(FunctionSet({function}, catalog), limit);
    }
  }

  void OnBegin(const Run& run) override { muted_.OnBegin(run); }
  void OnMuting(const Muting& muting) override { muted_.OnMuting(muting); }

  // Whether a watched call that began before `time` has yet to end.
  bool HasCallFrom(Timestamp time) const { return !open_.empty() && *open_.begin() < time; }
  // From now on, a call is slow only if it runs for longer than its limit after `time`.
  void ExcuseUntil(Timestamp time) { excused_until_ = time; }

 private:
  void OnSpanBegin(Span& span, const Span* /*parent*/) override {
    for (auto& [functions, limit] : limits_) span.tag |= functions.Contains(span.function) ? 1 : 0;
    if (span.tag != 0) open_.insert(span.start);
  }

  void OnSpanEnd(const Span& span, const Span* /*parent*/) override {
    if (span.tag == 0) return;
    open_.erase(open_.find(span.start));
    // An unfinished call is one that the run's end cut off, and an unseen end's time is a guess.
    if (span.ending == Ending::kUnfinished || span.ending == Ending::kUnseen) return;
    if (muted_.IsContext(span.function, span.beginning, span.start)) return;
    const Duration taken = std::min(span.duration, span.end - excused_until_);
    for (auto& [functions, limit] : limits_) {
      if (taken > limit && functions.Contains(span.function)) return listener_(span);
    }
  }

  std::vector<std::pair<FunctionSet, Duration>> limits_;
  Listener listener_;
  MutedFunctions muted_;
  std::multiset<Timestamp> open_;  // The starts of the watched calls that have not ended.
  Timestamp excused_until_;
};

}  // namespace bg
