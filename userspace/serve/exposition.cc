#include "userspace/serve/exposition.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <sstream>

#include "userspace/base/file.h"
#include "userspace/base/version.h"

namespace bg {
namespace {

constexpr double kNsInSecond = 1e9;

double InSeconds(Duration duration) { return static_cast<double>(duration.count()) / kNsInSecond; }

void WriteFamily(std::string_view name, std::string_view help, std::string_view type,
                 Output& output) {
  output.Print("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
}

// The naming rules tell the type.
void WriteFamily(std::string_view name, std::string_view help, Output& output) {
  WriteFamily(name, help, name.ends_with("_total") ? "counter" : "gauge", output);
}

struct ScrapedTarget {
  SeriesSnapshot table;
  TargetHealth health;
  std::string labels;  // Each has a comma before it.
};

class TargetsWriter {
 public:
  TargetsWriter(std::span<const TargetMetrics* const> targets, Output& output) : output_(output) {
    for (const TargetMetrics* target : targets) {
      ScrapedTarget& scraped =
          targets_.emplace_back(ScrapedTarget{target->series().Snapshot(), target->health()});
      if (!target->name().empty()) scraped.labels = "," + LabelPair("target", target->name());
      for (const auto& [name, value] : scraped.table.layout.labels)
        scraped.labels += "," + LabelPair(name, value);
    }
  }

  void WriteCalls() {
    EachSeries("bpftrace_graph_calls_total", "Calls of the function that have begun.",
               &SeriesSnapshot::functions,
               [](const CallSeries& series) { return std::floor(series.calls.value()); });
    // The three counters pay off their debts separately, so either end can pass the count.
    EachInterval("bpftrace_graph_calls_low_total",
                 "The low end of a 95% interval for the calls, where they are estimates.",
                 [](const FunctionSeries& series) {
                   return std::min(series.calls_low.value(), series.calls.value());
                 });
    EachInterval("bpftrace_graph_calls_high_total",
                 "The high end of a 95% interval for the calls, where they are estimates.",
                 [](const FunctionSeries& series) {
                   return std::max(series.calls_high.value(), series.calls.value());
                 });
    WriteHistograms();
    EachSeries("bpftrace_graph_self_seconds_total",
               "Time in the function, outside the traced functions that it calls.",
               &SeriesSnapshot::functions, [](const FunctionSeries& series) {
                 return std::floor(series.self_ns.value()) / kNsInSecond;
               });
    EachSeries("bpftrace_graph_function_muted",
               "1 while the function is not probed throughout, so that its figures are estimates.",
               &SeriesSnapshot::functions,
               [](const FunctionSeries& series) { return series.is_muted ? 1 : 0; });
    EachSeries("bpftrace_graph_edge_calls_total", "Calls of one traced function by another.",
               &SeriesSnapshot::edges,
               [](const CallSeries& series) { return std::floor(series.calls.value()); });
  }

  void WriteHealth() {
    using Target = const ScrapedTarget&;
    EachTarget("bpftrace_graph_target_up", "1 if the target has a process, and capture is running.",
               [](Target t) {
                 return t.health.progress.processes > 0 && t.health.Trouble(Now()).empty() ? 1 : 0;
               });
    EachTarget("bpftrace_graph_target_processes", "Processes that are traced.",
               [](Target t) { return t.health.progress.processes; });
    EachTarget("bpftrace_graph_probed_functions", "Functions that are probed, muted or not.",
               [](Target t) { return t.health.progress.functions; });
    EachTarget("bpftrace_graph_muted_functions", "Functions that are not probed throughout.",
               [](Target t) { return t.health.progress.muted_functions; });
    EachTarget("bpftrace_graph_probes", "Instructions that are probed.",
               [](Target t) { return t.health.progress.probe_sites; });
    EachTarget("bpftrace_graph_probe_hits_total", "Probe hits that were recorded.",
               [](Target t) { return t.health.progress.hits; });
    EachTarget("bpftrace_graph_overhead_seconds_total",
               "Calibrated time that probes have added to the target's threads.",
               [](Target t) { return InSeconds(t.health.progress.probe_cost); });
    EachTarget("bpftrace_graph_overhead_budget_ratio",
               "By how much probes may slow the target; 0 if there is no budget.",
               [](Target t) { return t.health.overhead_percent / 100; });
    EachTarget("bpftrace_graph_lost_events_total", "Events that came faster than they were read.",
               [](Target t) { return t.health.progress.lost_events; });
    EachTarget("bpftrace_graph_untimed_calls_total",
               "Calls that are in no histogram, as their return was not seen.",
               [](Target t) { return t.health.untimed_calls; });
    EachTarget("bpftrace_graph_capture_sessions_total", "Times that capture has started.",
               [](Target t) { return t.health.sessions; });
    EachTarget("bpftrace_graph_series", "Series of functions and edges.",
               [](Target t) { return t.table.series; });
    EachTarget("bpftrace_graph_series_limit",
               "The most series of functions and edges that there may be.",
               [](Target t) { return t.table.layout.limit; });
    EachTarget("bpftrace_graph_overflow_calls_total",
               "Calls of functions that found no room under the series limit.",
               [](Target t) { return std::floor(t.table.overflowed_calls); });
    EachTarget("bpftrace_graph_overflow_edge_calls_total",
               "Calls along edges that found no room under the series limit.",
               [](Target t) { return std::floor(t.table.overflowed_edge_calls); });

    constexpr std::string_view kAnomalies = "bpftrace_graph_anomalies_total";
    WriteFamily(kAnomalies, "Things that the trace is missing, by kind.", output_);
    for (const ScrapedTarget& target : targets_) {
      for (const auto& [anomaly, count] : target.health.anomalies) {
        output_.Print("{}{{{}{}}} {}\n", kAnomalies, LabelPair("kind", Describe(anomaly).name),
                      target.labels, count);
      }
    }
  }

 private:
  template <typename Rows, typename Value>
  void EachSeries(std::string_view name, std::string_view help, Rows SeriesSnapshot::*rows,
                  Value value) {
    WriteFamily(name, help, output_);
    for (const ScrapedTarget& target : targets_) {
      for (const auto& series : target.table.*rows) {
        output_.Print("{}{{{}{}}} {}\n", name, series->labels, target.labels, value(*series));
      }
    }
  }

  template <typename Value>
  void EachInterval(std::string_view name, std::string_view help, Value value) {
    WriteFamily(name, help, output_);
    for (const ScrapedTarget& target : targets_) {
      for (const auto& series : target.table.functions) {
        if (!series->has_interval) continue;
        output_.Print("{}{{{}{}}} {}\n", name, series->labels, target.labels,
                      std::floor(value(*series)));
      }
    }
  }

  template <typename Value>
  void EachTarget(std::string_view name, std::string_view help, Value value) {
    WriteFamily(name, help, output_);
    for (const ScrapedTarget& target : targets_) {
      output_.Print("{}{} {}\n", name,
                    target.labels.empty() ? "" : "{" + target.labels.substr(1) + "}",
                    value(target));
    }
  }

  void WriteHistograms() {
    constexpr std::string_view kName = "bpftrace_graph_call_duration_seconds";
    WriteFamily(kName, "Durations of calls that have ended, less the cost of probes.", "histogram",
                output_);
    for (const ScrapedTarget& target : targets_) {
      std::vector<std::string> bounds;
      for (const Duration bound : target.table.layout.buckets)
        bounds.push_back(fmt::to_string(InSeconds(bound)));
      bounds.emplace_back("+Inf");
      for (const auto& series : target.table.functions) {
        const std::string labels = series->labels + target.labels;
        double count = 0;
        for (size_t i = 0; i < bounds.size(); ++i) {
          count += series->buckets[i].value();
          output_.Print("{}_bucket{{{},le=\"{}\"}} {}\n", kName, labels, bounds[i],
                        static_cast<uint64_t>(count));
        }
        output_.Print("{0}_sum{{{1}}} {2}\n{0}_count{{{1}}} {3}\n", kName, labels,
                      std::floor(series->total_ns.value()) / kNsInSecond,
                      static_cast<uint64_t>(count));
      }
    }
  }

  Output& output_;
  std::vector<ScrapedTarget> targets_;
};

const time_t kProcessStart = std::time(nullptr);

}  // namespace

void WriteTargetMetrics(std::span<const TargetMetrics* const> targets, Output& output) {
  TargetsWriter writer(targets, output);
  writer.WriteCalls();
  writer.WriteHealth();
}

void WriteExporterMetrics(std::optional<bool> is_config_current, Output& output) {
  const auto write = [&](std::string_view name, std::string_view help, auto value) {
    WriteFamily(name, help, output);
    output.Print("{} {}\n", name, value);
  };
  WriteFamily("bpftrace_graph_build_info", "The exporter's version.", output);
  output.Print("bpftrace_graph_build_info{{{}}} 1\n", LabelPair("version", Version()));
  if (is_config_current) {
    write("bpftrace_graph_config_last_reload_successful",
          "1 unless the config file was refused when it was last read.",
          *is_config_current ? 1 : 0);
  }
  uint64_t pages = 0;
  uint64_t resident_pages = 0;
  std::istringstream(ReadFile("/proc/self/statm").value_or("")) >> pages >> resident_pages;
  write("process_resident_memory_bytes", "The exporter's memory, with its event buffers.",
        resident_pages * sysconf(_SC_PAGESIZE));
  write("process_cpu_seconds_total", "The exporter's own time on a CPU.",
        static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  write("process_open_fds", "The exporter's open file descriptors.",
        NumberedEntries("/proc/self/fd").size());
  write("process_start_time_seconds", "When the exporter started, in Unix time.", kProcessStart);
}

}  // namespace bg
