#pragma once

#include <functional>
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

 private:
  void OnSpanEnd(const Span& span, const Span* /*parent*/) override {
    // An unfinished call is one that the run's end cut off, and an unseen end's time is a guess.
    if (span.ending == Ending::kUnfinished || span.ending == Ending::kUnseen) return;
    if (muted_.IsContext(span.function, span.beginning, span.start)) return;
    for (auto& [functions, limit] : limits_) {
      if (span.duration > limit && functions.Contains(span.function)) return listener_(span);
    }
  }

  std::vector<std::pair<FunctionSet, Duration>> limits_;
  Listener listener_;
  MutedFunctions muted_;
};

}  // namespace bg
