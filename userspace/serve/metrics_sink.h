// Counts the events of one capture session into a target's metrics.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "userspace/model/span.h"
#include "userspace/serve/target_metrics.h"

namespace bg {

class MetricsSink final : public SpanSink {
 public:
  MetricsSink(const Catalog& catalog, TargetMetrics& metrics)
      : catalog_(catalog), metrics_(metrics), table_(metrics.series()) {}

  // The most that were probed at any one time.
  size_t most_functions() const { return most_functions_; }

  void OnBegin(const Run& run) override;
  void OnNotice(const Notice& notice) override;
  void OnMuting(const Muting& muting) override;
  void OnProgress(const Progress& progress) override;
  void OnEnd(const Outcome& outcome) override;

 private:
  void OnSpanBegin(Span& span, const Span* parent) override;
  void OnSpanEnd(const Span& span, const Span* parent) override;

  // Null if the table has no room.
  FunctionSeries* SeriesOf(FunctionId function);
  CallSeries* SeriesOf(FunctionId caller, FunctionId callee);
  void NoteUntimed(FunctionId function);
  void Publish(const Progress& progress);

  const Catalog& catalog_;
  TargetMetrics& metrics_;
  SeriesTable& table_;
  std::vector<std::optional<FunctionSeries*>> functions_;
  absl::flat_hash_map<uint64_t, CallSeries*> edges_;
  // By track and depth: the time of callees that a call's own `self` does not know of, because
  // they ran while they were muted.
  std::vector<std::vector<double>> unseen_ns_;
  Progress earlier_;            // The totals of the sessions before this one.
  uint64_t untimed_calls_ = 0;  // Since the last progress.
  bool has_warned_of_untimed_ = false;
  uint32_t most_functions_ = 0;
  Timestamp next_expiry_;
  std::map<Anomaly, Timestamp> next_warning_;
};

}  // namespace bg
