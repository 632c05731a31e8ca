#include "userspace/tui/columns.h"

namespace bg {

std::string FigureColumn::Format(const Measures& measures, const Histogram& latency) const {
  if (unit == Unit::kLatency && latency.count() == 0) return "-";
  const uint64_t number = value(measures, latency);
  return (estimated != nullptr && measures.*estimated ? "~" : "") +
         (unit == Unit::kCount ? FormatCount(number) : FormatDuration(Duration(number)));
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
      {"Calls", kCount, 65, [](M m, H) { return m.calls; }, &Measures::estimated},
      {"Median", kLatency, 115, [](M, H h) -> uint64_t { return h.Quantile(0.5).count(); },
       &Measures::estimated},
      {"p99", kLatency, 100, [](M, H h) -> uint64_t { return h.Quantile(0.99).count(); },
       &Measures::estimated},
      {"Max", kLatency, 78, [](M, H h) -> uint64_t { return h.max().count(); },
       &Measures::estimated}};
  static constexpr FigureColumn kSampled[] = {
      {"Samples", kCount, 0, [](M m, H) { return m.samples; }, nullptr},
      {"On top", kCount, 50, [](M m, H) { return m.self_samples; }, nullptr}};

  std::vector<FigureColumn> columns;
  if (DefaultWeight(profile) == Weight::kTime) {
    for (const FigureColumn& column : kTraced) {
      if (with_latency || column.unit != kLatency) columns.push_back(column);
    }
    // A tree needs the room for its indentation, and a row's children show what is not its own.
    if (!with_latency) columns[1].least_width = 100;
  }
  if (profile.has_samples())
    columns.insert(columns.end(), std::begin(kSampled), std::end(kSampled));
  return columns;
}

}  // namespace bg
