#include "exporters/report_text.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "exporters/text_style.h"
#include "userspace/base/text.h"

namespace bg {
namespace {

constexpr int kBarWidth = 40;

struct SortKey {
  std::string_view name;
  int64_t (*figure)(const FunctionProfile&);  // Null for the name.
};

constexpr SortKey kSortKeys[] = {
    {"total", [](const FunctionProfile& f) { return f.measures.total.count(); }},
    {"self", [](const FunctionProfile& f) { return f.measures.self.count(); }},
    {"calls", [](const FunctionProfile& f) -> int64_t { return f.measures.calls; }},
    {"min", [](const FunctionProfile& f) { return f.latency.min().count(); }},
    {"p50", [](const FunctionProfile& f) { return f.latency.Quantile(0.5).count(); }},
    {"p99", [](const FunctionProfile& f) { return f.latency.Quantile(0.99).count(); }},
    {"max", [](const FunctionProfile& f) { return f.latency.max().count(); }},
    {"kernel", [](const FunctionProfile& f) { return f.measures.kernel.count(); }},
    {"off-cpu", [](const FunctionProfile& f) { return f.measures.off_cpu.count(); }},
    {"samples", [](const FunctionProfile& f) -> int64_t { return f.measures.samples; }},
    {"self-samples", [](const FunctionProfile& f) -> int64_t { return f.measures.self_samples; }},
    {"name", nullptr},
};

std::string LatencyCells(const FunctionProfile& row, const TextStyle& style) {
  const Histogram& latency = row.latency;
  std::string cells;
  for (const Duration time :
       {latency.min(), latency.Quantile(0.5), latency.Quantile(0.99), latency.max()}) {
    cells += latency.count() > 0 ? style.Time(time, row.measures.estimated)
                                 : std::string(TextStyle::kTimeWidth, ' ');
    cells += "  ";
  }
  return cells;
}

}  // namespace

std::vector<std::string> SortKeys() {
  std::vector<std::string> names;
  for (const SortKey& key : kSortKeys) names.emplace_back(key.name);
  return names;
}

bool CanSortBy(const Profile& profile, std::string_view key) {
  // Where there is no measured time, these two go by samples.
  if (key == "total" || key == "self" || profile.functions.empty()) return true;
  const auto figure = std::ranges::find(kSortKeys, key, &SortKey::name)->figure;
  return figure == nullptr || std::ranges::any_of(profile.functions, figure);
}

std::vector<const FunctionProfile*> ReportRows(const Profile& profile,
                                               const ReportOptions& options) {
  std::vector<std::string> names = options.sort;
  // Where there are only samples, "self" can only mean those.
  if (!profile.has_calls())
    std::replace(names.begin(), names.end(), std::string("self"), std::string("self-samples"));
  names.insert(names.end(), {"total", "samples", "name"});
  std::vector<const SortKey*> keys;
  for (const std::string& name : names) {
    for (const SortKey& key : kSortKeys) {
      if (key.name == name) keys.push_back(&key);
    }
  }
  std::vector<const FunctionProfile*> rows;
  rows.reserve(profile.functions.size());
  for (const FunctionProfile& row : profile.functions) rows.push_back(&row);
  std::stable_sort(rows.begin(), rows.end(), [&](const auto* a, const auto* b) {
    for (const SortKey* key : keys) {
      const auto order = key->figure != nullptr ? key->figure(*b) <=> key->figure(*a)
                                                : profile.function(a->function).name <=>
                                                      profile.function(b->function).name;
      if (std::is_neq(order)) return std::is_lt(order);
    }
    return false;
  });
  rows.resize(std::min<uint64_t>(rows.size(), options.top.value_or(rows.size())));
  return rows;
}

void WriteReport(const Profile& profile, const ReportOptions& options, Output& output) {
  if (profile.functions.empty()) return;
  const TextStyle style(output);
  const MeasureColumns columns(profile, style);
  const bool has_calls = profile.has_calls();
  std::set<ModuleId> modules;
  for (const FunctionProfile& row : profile.functions) {
    const Function& function = profile.function(row.function);
    if (function.kind == FunctionKind::kUser) modules.insert(function.module);
  }

  std::string heading = columns.Heading();
  if (has_calls)
    heading += fmt::format("{:>11}  {:>11}  {:>11}  {:>11}  ", "MIN", "P50", "P99", "MAX");
  output.Print("{}\n", style.Bold(heading + "FUNCTION"));
  const auto rows = ReportRows(profile, options);
  for (const FunctionProfile* row : rows) {
    const Function& function = profile.function(row->function);
    std::string notes;
    if (modules.size() > 1 && function.kind == FunctionKind::kUser) {
      notes += " @" + Printable(profile.catalog->module(function.module).name);
    }
    if (const auto remarks = Remarks(row->measures); !remarks.empty()) {
      notes += fmt::format("  ({})", Joined(remarks));
    }
    output.Print("{}{}{}{}\n", columns.Row(row->measures),
                 has_calls ? LatencyCells(*row, style) : "", style.Name(function),
                 style.Dim(notes));
  }
  if (rows.size() < profile.functions.size()) {
    output.Print("{}\n",
                 style.Dim(fmt::format("# and {} more.",
                                       FormatCount(profile.functions.size() - rows.size()))));
  }
}

void WriteLatency(const Profile& profile, const FunctionProfile& function, Output& output) {
  const TextStyle style(output);
  const Histogram& latency = function.latency;
  const char* mark = function.measures.estimated ? "~" : "";
  output.Print("{}: ", style.Bold(Printable(FrameName(profile.function(function.function)))));
  if (!function.slowest) {
    output.Write("no call was seen from its start to its end\n");
    return;
  }
  output.Print("{}{}", mark, CountOf(std::llround(latency.count()), "whole call"));
  for (const auto& [label, fraction] :
       {std::pair("min", 0.0), {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1.0}}) {
    output.Print(", {} {}{}", label, mark, FormatDuration(latency.Quantile(fraction)));
  }
  output.Print("\n{}\n",
               style.Bold(fmt::format("#{:>10}  {:>11}  {:>12}", "FROM", "BELOW", "CALLS")));
  const std::vector<Histogram::Bucket> buckets = latency.PowersOfTwo();
  double tallest = 0;
  for (const Histogram::Bucket& bucket : buckets) tallest = std::max(tallest, bucket.count);
  for (const Histogram::Bucket& bucket : buckets) {
    std::string bar = bucket.count > 0 ? "  " : "";
    for (int i = 0; i < std::ceil(kBarWidth * bucket.count / tallest); ++i) bar += "█";
    output.Print("{}  {}  {:>12}{}\n", style.Time(bucket.from), style.Time(bucket.until),
                 mark + FormatCount(std::llround(bucket.count)), bar);
  }
  const SlowestCall& slowest = *function.slowest;
  output.Print("{}\n", style.Dim(fmt::format("# The slowest began at {} on thread {}.",
                                             FormatDuration(slowest.start - profile.run.start),
                                             slowest.tid)));
}

}  // namespace bg
