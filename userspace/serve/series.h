// The series of one target's functions and call edges. They outlive processes, capture sessions
// and reloads, so that no counter goes back. One thread counts, and never waits for a scrape to
// be written.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "userspace/base/units.h"

namespace bg {

inline constexpr uint64_t kDefaultSeriesLimit = 50'000;
inline constexpr uint64_t kLargestSeriesLimit = 1'000'000;
inline constexpr size_t kMostBuckets = 64;

std::vector<Duration> DefaultBuckets();

struct SeriesLayout {
  std::map<std::string, std::string> labels;         // On every series of the target.
  std::vector<Duration> buckets = DefaultBuckets();  // Upper bounds, rising.
  uint64_t limit = kDefaultSeriesLimit;

  // Calls, self time, muting, and the histogram with its +Inf, sum and count.
  uint64_t series_of_function() const { return buckets.size() + 6; }
};

// Refuses what Prometheus does, and the names that our own series use.
Status CheckLabelName(const std::string& name);
// name="value". Any bytes will do for `value`; a long one is cut, and ends in a checksum.
std::string LabelPair(std::string_view name, std::string_view value);

// For one thread to raise, and any to read.
class Counter {
 public:
  void Add(double amount) { value_.store(value() + amount, std::memory_order_relaxed); }
  double value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<double> value_ = 0;
};

// All that an edge has.
struct CallSeries {
  std::string labels;
  Counter calls;

  // For the counting thread.
  std::string callee;
  std::string caller;  // Empty for a function.
  double calls_when_checked = 0;
  Timestamp active_at;
};

struct FunctionSeries : CallSeries {
  std::vector<Counter> buckets;  // Not cumulative. The last has no bound.
  Counter total_ns;
  Counter self_ns;
  std::atomic<bool> is_muted = false;
  // The ends of a 95% interval for `calls`, once the function has had an estimate.
  std::atomic<bool> has_interval = false;
  Counter calls_low;
  Counter calls_high;

  // Adds to `self_ns`, less the debt. What would take it back is owed instead.
  void AddSelf(double ns) {
    ns -= self_debt_ns;
    self_ns.Add(std::max(ns, 0.0));
    self_debt_ns = std::max(-ns, 0.0);
  }

  // For the counting thread.
  double self_debt_ns = 0;  // What an estimate would have taken off `self_ns`.
  std::string build;        // Of the file in which it was last met.
};

struct SeriesSnapshot {
  SeriesLayout layout;
  std::vector<std::shared_ptr<const FunctionSeries>> functions;
  std::vector<std::shared_ptr<const CallSeries>> edges;
  uint64_t series = 0;
  double overflowed_calls = 0;
  double overflowed_edge_calls = 0;
};

class SeriesTable {
 public:
  // When the table is full, series that have stood still for this long make room.
  static constexpr Duration kLongestIdle = std::chrono::hours(24);

  // For any thread.
  SeriesSnapshot Snapshot() const;

  // While nothing counts. Functions that `keeps` turns down go, with their edges.
  void Rearrange(SeriesLayout layout, const std::function<bool(const std::string&)>& keeps);

  // The rest is for the counting thread. These two give null if there is no room.
  FunctionSeries* OfFunction(const std::string& name, const std::string& module);
  CallSeries* OfEdge(const std::string& caller, const std::string& callee);
  // Gives the function the series of an interval, if it has none and there is room.
  void AddInterval(FunctionSeries& series);
  // As a capture session begins, whose budget has muted nothing yet.
  void UnmuteAll();
  // To be called now and then. Returns whether series went, so that pointers to them dangle.
  bool ExpireIdle(Timestamp now);

  const SeriesLayout& layout() const { return layout_; }
  Counter& overflowed_calls() { return overflowed_calls_; }
  Counter& overflowed_edge_calls() { return overflowed_edge_calls_; }

 private:
  static constexpr uint64_t kSeriesOfInterval = 2;

  uint64_t size() const {
    return functions_.size() * layout_.series_of_function() + intervals_ * kSeriesOfInterval +
           edges_.size();
  }
  void CountIntervals();

  mutable std::mutex mutex_;  // Held to change these four, and by other threads to read them.
  SeriesLayout layout_;
  std::map<std::string, std::shared_ptr<FunctionSeries>> functions_;
  std::map<std::string, std::shared_ptr<CallSeries>> edges_;
  uint64_t intervals_ = 0;
  Counter overflowed_calls_;
  Counter overflowed_edge_calls_;
};

}  // namespace bg
