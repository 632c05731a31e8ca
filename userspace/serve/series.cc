#include "userspace/serve/series.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "userspace/base/text.h"

namespace bg {
namespace {

constexpr size_t kLongestLabelValue = 256;

// Each old bucket goes into the first new one that is sure to hold it, so a bound that both have
// keeps its count.
std::shared_ptr<FunctionSeries> Rebucketed(const FunctionSeries& old,
                                           const std::vector<Duration>& before,
                                           const std::vector<Duration>& after) {
  auto series = std::make_shared<FunctionSeries>();
  series->labels = old.labels;
  series->callee = old.callee;
  series->calls.Add(old.calls.value());
  series->has_interval = old.has_interval.load();
  series->calls_low.Add(old.calls_low.value());
  series->calls_high.Add(old.calls_high.value());
  series->total_ns.Add(old.total_ns.value());
  series->self_ns.Add(old.self_ns.value());
  series->buckets = std::vector<Counter>(after.size() + 1);
  for (size_t i = 0; i < old.buckets.size(); ++i) {
    const Duration bound = i < before.size() ? before[i] : Duration::max();
    series->buckets[std::ranges::lower_bound(after, bound) - after.begin()].Add(
        old.buckets[i].value());
  }
  return series;
}

}  // namespace

std::vector<Duration> DefaultBuckets() {
  using namespace std::chrono_literals;
  return {1us, 5us, 10us, 50us, 100us, 500us, 1ms, 5ms, 10ms, 50ms, 100ms, 500ms, 1s, 5s, 10s};
}

Status CheckLabelName(const std::string& name) {
  const auto is_allowed = [](unsigned char c) { return c < 128 && (std::isalnum(c) || c == '_'); };
  if (name.empty() || !std::ranges::all_of(name, is_allowed) || std::isdigit(name[0]) ||
      name.starts_with("__")) {
    return FailUsage(fmt::format("'{}' cannot be the name of a label", name),
                     "use letters, digits and _, and start with a letter");
  }
  for (const char* taken :
       {"function", "module", "caller", "callee", "kind", "le", "quantile", "target"}) {
    if (name == taken)
      return FailUsage(fmt::format("the label '{}' is taken", name), "choose another name");
  }
  return {};
}

std::string LabelPair(std::string_view name, std::string_view value) {
  const std::string whole = Printable(value);
  std::string shown = Abbreviate(whole, kLongestLabelValue);
  if (shown != whole) shown += fmt::format("{:08x}", XXH32(value.data(), value.size(), 0));
  std::string pair = std::string(name) + "=\"";
  for (const char c : shown) {
    if (c == '\\' || c == '"') pair += '\\';
    pair += c;
  }
  return pair + '"';
}

SeriesSnapshot SeriesTable::Snapshot() const {
  const std::lock_guard lock(mutex_);
  SeriesSnapshot snapshot{.layout = layout_,
                          .series = size(),
                          .overflowed_calls = overflowed_calls_.value(),
                          .overflowed_edge_calls = overflowed_edge_calls_.value()};
  for (const auto& [labels, series] : functions_) snapshot.functions.push_back(series);
  for (const auto& [labels, series] : edges_) snapshot.edges.push_back(series);
  return snapshot;
}

void SeriesTable::Rearrange(SeriesLayout layout,
                            const std::function<bool(const std::string&)>& keeps) {
  const std::lock_guard lock(mutex_);
  std::erase_if(functions_, [&](const auto& entry) { return !keeps(entry.second->callee); });
  std::erase_if(edges_, [&](const auto& entry) {
    return !keeps(entry.second->callee) || !keeps(entry.second->caller);
  });
  for (auto& [labels, series] : functions_)
    series = Rebucketed(*series, layout_.buckets, layout.buckets);
  layout_ = std::move(layout);
  CountIntervals();
  while (size() > layout_.limit && !edges_.empty()) edges_.erase(edges_.begin());
  while (size() > layout_.limit) {
    if (functions_.begin()->second->has_interval) --intervals_;
    functions_.erase(functions_.begin());
  }
}

void SeriesTable::CountIntervals() {
  intervals_ = std::ranges::count_if(
      functions_, [](const auto& entry) { return entry.second->has_interval.load(); });
}

FunctionSeries* SeriesTable::OfFunction(const std::string& name, const std::string& module) {
  const std::string labels = LabelPair("function", name) + "," + LabelPair("module", module);
  if (const auto known = functions_.find(labels); known != functions_.end())
    return known->second.get();
  if (size() + layout_.series_of_function() > layout_.limit) return nullptr;
  const auto series = std::make_shared<FunctionSeries>();
  series->labels = labels;
  series->callee = name;
  series->buckets = std::vector<Counter>(layout_.buckets.size() + 1);
  const std::lock_guard lock(mutex_);
  return (functions_[labels] = series).get();
}

CallSeries* SeriesTable::OfEdge(const std::string& caller, const std::string& callee) {
  const std::string labels = LabelPair("caller", caller) + "," + LabelPair("callee", callee);
  if (const auto known = edges_.find(labels); known != edges_.end()) return known->second.get();
  if (size() >= layout_.limit) return nullptr;
  const auto series = std::make_shared<CallSeries>();
  series->labels = labels;
  series->caller = caller;
  series->callee = callee;
  const std::lock_guard lock(mutex_);
  return (edges_[labels] = series).get();
}

void SeriesTable::AddInterval(FunctionSeries& series) {
  if (series.has_interval || size() + kSeriesOfInterval > layout_.limit) return;
  series.calls_low.Add(series.calls.value());
  series.calls_high.Add(series.calls.value());
  const std::lock_guard lock(mutex_);
  series.has_interval = true;
  ++intervals_;
}

void SeriesTable::UnmuteAll() {
  for (const auto& [labels, series] : functions_) series->is_muted = false;
}

bool SeriesTable::ExpireIdle(Timestamp now) {
  const std::lock_guard lock(mutex_);
  const bool is_full = size() + layout_.series_of_function() > layout_.limit;
  const auto goes = [&](const auto& entry) {
    CallSeries& series = *entry.second;
    const double calls = series.calls.value();
    if (std::exchange(series.calls_when_checked, calls) != calls || series.active_at == Timestamp())
      series.active_at = now;
    return is_full && now - series.active_at >= kLongestIdle;
  };
  const size_t gone = std::erase_if(functions_, goes) + std::erase_if(edges_, goes);
  CountIntervals();
  return gone > 0;
}

}  // namespace bg
