#include "userspace/serve/metrics_sink.h"

#include <fmt/core.h>

#include <algorithm>

#include "userspace/base/log.h"

namespace bg {
namespace {

constexpr Duration kExpiryPeriod = std::chrono::minutes(1);
// Of one kind. The rest are only counted.
constexpr Duration kWarningPeriod = std::chrono::minutes(10);
constexpr size_t kMostRefusedEdges = 100'000;

}  // namespace

void MetricsSink::OnBegin(const Run& run) {
  metrics_.Update([&](TargetHealth& health) {
    earlier_ = health.progress;
    health.state = TargetHealth::State::kRunning;
    health.description = run.target;
    health.overhead_percent = run.overhead_percent;
    health.progress.time = run.start;
    ++health.sessions;
  });
}

FunctionSeries* MetricsSink::SeriesOf(FunctionId function) {
  if (function >= functions_.size()) functions_.resize(catalog_.function_count());
  std::optional<FunctionSeries*>& known = functions_[function];
  if (known) return *known;
  const Function& named = catalog_.function(function);
  const Module& module = catalog_.module(named.module);
  FunctionSeries* series = table_.OfFunction(FrameName(named), module.name);
  // Another file has probes of its own, which the budget has yet to judge.
  const std::string build = module.path + module.build_id;
  if (series != nullptr && std::exchange(series->build, build) != build) series->is_muted = false;
  return *(known = series);
}

CallSeries* MetricsSink::SeriesOf(FunctionId caller, FunctionId callee) {
  const uint64_t key = uint64_t{caller} << 32 | callee;
  if (const auto known = edges_.find(key); known != edges_.end()) return known->second;
  if (edges_.size() >= table_.layout().limit + kMostRefusedEdges) edges_.clear();
  return edges_[key] = table_.OfEdge(FrameName(catalog_.function(caller)),
                                     FrameName(catalog_.function(callee)));
}

void MetricsSink::OnSpanBegin(Span& span, const Span* parent) {
  if (span.track >= unseen_ns_.size()) unseen_ns_.resize(span.track + 1);
  unseen_ns_[span.track].push_back(0);
  if (span.beginning != Beginning::kCalled) return;
  FunctionSeries* function = SeriesOf(span.function);
  (function != nullptr ? function->calls : table_.overflowed_calls()).Add(span.weight);
  if (parent == nullptr) return;
  CallSeries* edge = SeriesOf(parent->function, span.function);
  (edge != nullptr ? edge->calls : table_.overflowed_edge_calls()).Add(span.weight);
}

void MetricsSink::OnSpanEnd(const Span& span, const Span* parent) {
  std::vector<double>& unseen = unseen_ns_[span.track];
  const double unseen_inside = unseen.back();
  unseen.pop_back();
  const auto duration = static_cast<double>(span.duration.count());
  if (parent != nullptr && span.weight > parent->weight)
    unseen.back() += duration * (span.weight - parent->weight);

  if (span.beginning == Beginning::kCalled && span.ending == Ending::kUnseen)
    NoteUntimed(span.function);
  FunctionSeries* function = span.is_whole() ? SeriesOf(span.function) : nullptr;
  if (function == nullptr) return;
  const std::vector<Duration>& bounds = table_.layout().buckets;
  function->buckets[std::ranges::lower_bound(bounds, span.duration) - bounds.begin()].Add(
      span.weight);
  function->total_ns.Add(duration * span.weight);
  const double self =
      static_cast<double>(span.self.count()) * span.weight - unseen_inside - function->self_debt_ns;
  function->self_ns.Add(std::max(self, 0.0));
  function->self_debt_ns = std::max(-self, 0.0);
}

void MetricsSink::NoteUntimed(FunctionId function) {
  const FunctionSeries* series = SeriesOf(function);
  if (series == nullptr || series->is_muted) return;
  ++untimed_calls_;
  if (std::exchange(has_warned_of_untimed_, true)) return;
  LogWarning(
      fmt::format("a call of {} has no duration, as its return was not seen; if it ends in a tail "
                  "call, probe its caller too",
                  series->callee));
}

void MetricsSink::OnNotice(const Notice& notice) {
  metrics_.Update([&](TargetHealth& health) { health.anomalies[notice.anomaly] += notice.count; });
  const AnomalyInfo& info = Describe(notice.anomaly);
  Timestamp& next = next_warning_[notice.anomaly];
  if (notice.time < next) return;
  next = notice.time + kWarningPeriod;
  (info.severity == Severity::kWarning ? LogWarning : LogDetail)(
      fmt::format("{}{}{}", metrics_.name().empty() ? "" : metrics_.name() + ": ", info.explanation,
                  notice.detail.empty() ? "" : " (" + notice.detail + ")"));
}

void MetricsSink::OnMuting(const Muting& muting) {
  if (FunctionSeries* function = SeriesOf(muting.function)) function->is_muted = muting.muted;
}

void MetricsSink::OnProgress(const Progress& progress) {
  Publish(progress);
  most_functions_ = std::max(most_functions_, progress.functions);
  if (progress.time < next_expiry_) return;
  next_expiry_ = progress.time + kExpiryPeriod;
  if (!table_.ExpireIdle(progress.time)) return;
  functions_.clear();
  edges_.clear();
}

void MetricsSink::OnEnd(const Outcome& outcome) {
  Progress last = outcome.totals;
  last.processes = 0;
  Publish(last);
  metrics_.Update([](TargetHealth& health) { health.state = TargetHealth::State::kEnded; });
}

void MetricsSink::Publish(const Progress& progress) {
  // Plans are kept for processes to come, but no probe is in place without one.
  Progress all = progress.processes > 0 ? progress : Progress{.time = progress.time};
  all.hits = earlier_.hits + progress.hits;
  all.lost_events = earlier_.lost_events + progress.lost_events;
  all.probe_cost = earlier_.probe_cost + progress.probe_cost;
  metrics_.Update([&](TargetHealth& health) {
    health.progress = all;
    health.untimed_calls += std::exchange(untimed_calls_, 0);
  });
}

}  // namespace bg
