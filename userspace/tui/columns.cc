#include "userspace/tui/columns.h"

#include <algorithm>

#include "userspace/model/figure_text.h"

namespace bg {

std::string FigureColumn::Format(const Measures& measures, const Histogram& latency,
                                 Duration step) const {
  if (unit == Unit::kCalls) return FormatCalls(measures);
  if (unit == Unit::kInterval) return FormatInterval(measures);
  if (unit == Unit::kLatency && latency.count() == 0) return "-";
  const uint64_t number = value(measures, latency);
  if (unit == Unit::kSamples) return FormatCount(number);
  return FormatTime(Duration(number), measures.*estimated,
                    unit == Unit::kTime ? step : Duration(0));
}

std::vector<FigureColumn> FigureColumns(const Profile& profile, bool with_latency) {
  using enum FigureColumn::Unit;
  using M = const Measures&;
  using H = const Histogram&;
  static constexpr FigureColumn kTraced[] = {
      {"Total", kTime, 0, [](M m, H) -> uint64_t { return m.total.count(); },
       &Measures::total_estimated},
      {"Self", kTime, 50, [](M m, H) -> uint64_t { return m.self.count(); },
       &Measures::self_estimated},
      {"Calls", kCalls, 65, [](M m, H) { return m.calls; }, nullptr},
      {"Interval", kInterval, 100, [](M m, H) { return m.calls_high() - m.calls_low(); }, nullptr},
      {"Median", kLatency, 115, [](M, H h) -> uint64_t { return h.Quantile(0.5).count(); },
       &Measures::estimated},
      {"p99", kLatency, 100, [](M, H h) -> uint64_t { return h.Quantile(0.99).count(); },
       &Measures::estimated},
      {"Max", kLatency, 78, [](M, H h) -> uint64_t { return h.max().count(); },
       &Measures::estimated}};
  static constexpr FigureColumn kSampled[] = {
      {"Samples", kSamples, 0, [](M m, H) { return m.samples; }, nullptr},
      {"On top", kSamples, 50, [](M m, H) { return m.self_samples; }, nullptr}};

  std::vector<FigureColumn> columns;
  if (DefaultWeight(profile) == Weight::kTime) {
    const bool has_intervals = std::ranges::any_of(
        profile.functions,
        [](const FunctionProfile& row) { return !FormatInterval(row.measures).empty(); });
    for (const FigureColumn& column : kTraced) {
      if (column.unit == kInterval && !has_intervals) continue;
      if (with_latency || column.unit != kLatency) columns.push_back(column);
    }
    // A tree needs the room for its indentation, and a row's children show what is not its own.
    if (!with_latency) columns[1].least_width = 100;
  }
  if (!profile.has_samples()) return columns;
  // Where the times already hold the samples, only a wide screen has room to repeat them.
  const bool is_repeated = profile.run.samples_muted_functions && !columns.empty();
  for (FigureColumn column : kSampled) {
    if (is_repeated) column.least_width = 150;
    columns.push_back(column);
  }
  return columns;
}

}  // namespace bg
