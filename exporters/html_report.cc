#include "exporters/html_report.h"

#include <algorithm>
#include <cmath>

#include "exporters/escape.h"
#include "exporters/flame_tree.h"
#include "exporters/info_text.h"
#include "exporters/text_style.h"
#include "exporters/web_assets.h"
#include "userspace/base/text.h"
#include "userspace/model/caveats.h"
#include "userspace/model/figure_text.h"

namespace bg {
namespace {

constexpr std::string_view kReportStyles =
#include "exporters/assets/report.css.inc"
    ;
constexpr std::string_view kReportBody =
#include "exporters/assets/report.html.inc"
    ;
constexpr std::string_view kReportScripts =
#include "exporters/assets/call_panel.js.inc"
#include "exporters/assets/function_details.js.inc"
#include "exporters/assets/function_table.js.inc"
#include "exporters/assets/functions.js.inc"
#include "exporters/assets/pen.js.inc"
#include "exporters/assets/report_prose.js.inc"
#include "exporters/assets/timeline.js.inc"
#include "exporters/assets/timeline_row.js.inc"
// Last, because it starts the page.
#include "exporters/assets/report.js.inc"
    ;

constexpr size_t kMostReportFunctions = 10'000;
constexpr size_t kMostReportEdges = 50'000;
constexpr size_t kMostLatencyBars = 24;

// The rows that weigh most. If some are left out, `notes` says so.
template <typename Row>
std::vector<const Row*> HeaviestRows(const std::vector<Row>& rows, size_t most,
                                     std::string_view noun, std::vector<std::string>& notes) {
  std::vector<const Row*> chosen(rows.size());
  std::ranges::transform(rows, chosen.begin(), [](const Row& row) { return &row; });
  if (chosen.size() <= most) return chosen;
  std::ranges::stable_sort(chosen, std::greater(), [](const Row* row) {
    return std::pair(row->measures.total, row->measures.samples);
  });
  chosen.resize(most);
  notes.push_back(fmt::format("The table holds the {} weightiest of {}.", FormatCount(most),
                              CountOf(rows.size(), noun)));
  return chosen;
}

// Empty for an exact count, which the page writes out itself.
std::string EstimatedCountText(const Measures& measures) {
  return measures.estimated || measures.calls_unknown ? FormatCalls(measures) : "";
}

// A FunctionRow of functions.js.
std::string ReportFunctionJson(const Profile& profile, const FunctionProfile& row,
                               SymbolTable& symbols) {
  const Measures& measures = row.measures;
  const Histogram& latency = row.latency;
  const std::vector<Histogram::Bucket> buckets = latency.Coarsened(kMostLatencyBars);
  std::vector<int64_t> bounds = {buckets.empty() ? 0 : buckets[0].from.count()};
  for (const Histogram::Bucket& bucket : buckets) bounds.push_back(bucket.until.count());
  const auto count = [](const Histogram::Bucket& bucket) {
    return std::to_string(std::llround(bucket.count));
  };
  std::vector<const char*> estimates;
  if (measures.estimated) estimates.push_back("calls");
  if (measures.total_estimated) estimates.push_back("total");
  if (measures.self_estimated) estimates.push_back("self");
  const std::string slowest =
      row.slowest ? fmt::format("[{},{}]", (row.slowest->start - profile.run.start).count(),
                                row.slowest->duration.count())
                  : "null";
  return fmt::format(
      "[{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}]", symbols.NumberOf(row.function),
      JsonArray(estimates, JsonString), measures.calls, measures.total.count(),
      measures.self.count(), measures.samples, measures.self_samples, latency.min().count(),
      latency.Quantile(0.5).count(), latency.Quantile(0.99).count(), latency.max().count(),
      JsonArray(bounds, [](int64_t bound) { return std::to_string(bound); }),
      JsonArray(buckets, count), slowest, JsonString(EstimatedCountText(measures)),
      JsonString(FormatInterval(measures)));
}

// Pairs of a label and a text.
std::string RunFactsJson(const Profile& profile) {
  const Run& run = profile.run;
  const auto duration = [](Duration time) { return time.count() > 0 ? FormatDuration(time) : ""; };
  const std::optional<int>& status = profile.outcome.exit_status;
  std::vector<std::pair<const char*, std::string>> facts = {
      {"Target", run.target},
      {"Command", Joined(run.command_line, " ")},
      {"Started", run.wall_clock_ns != 0 ? StartDate(run) : ""},
      {"Exit status", status ? std::to_string(*status) : ""},
      {"Host", run.host},
      {"Kernel", run.kernel},
      {"CPUs", run.cpus > 0 ? std::to_string(run.cpus) : ""},
      {"Sampling period", duration(run.sample_period)},
      {"Overhead budget", run.overhead_percent > 0 ? fmt::format("{}%", run.overhead_percent) : ""},
      {"Probe cost taken out", duration(profile.subtracted_cost)},
      {"Recorded by", "bpftrace-graph " + run.tracer_version}};
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return JsonArray(facts, [](const auto& fact) {
    return fmt::format("[\"{}\",{}]", fact.first, JsonString(fact.second));
  });
}

// The Explanation of report_prose.js. The example goes as lines, since JsonString would make a
// line break printable.
std::string ReportExplanationJson(const ReportExplanation& explanation, const Run& run) {
  std::vector<std::string_view> lines;
  for (std::string_view rest = explanation.example; !rest.empty();) {
    lines.push_back(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(std::min(rest.size(), lines.back().size() + 1));
  }
  return fmt::format(R"({{"paragraphs":{},"example":{},"start":{},"duration":{}}})",
                     JsonArray(explanation.paragraphs, JsonString), JsonArray(lines, JsonString),
                     (explanation.start - run.start).count(), explanation.duration.count());
}

// Warnings come first, as the banner has room for all of those but only for some notes.
void WriteCaveatMembers(const Profile& profile, Output& output) {
  std::vector<Caveat> caveats = ListCaveats(profile);
  std::ranges::stable_sort(caveats, std::greater(), &Caveat::severity);
  output.Print(R"("caveats":{},"warningCount":{},)",
               JsonArray(caveats, [](const Caveat& caveat) { return JsonString(caveat.sentence); }),
               std::ranges::count(caveats, Severity::kWarning, &Caveat::severity));
}

void WriteReportData(const Profile& profile, const ThinnedTimeline& timeline,
                     const ReportExplanation* explanation, Output& output) {
  SymbolTable symbols(*profile.catalog);
  std::vector<std::string> thinned = timeline.Notes();

  std::vector<Weight> weights;
  if (profile.has_calls()) weights = {Weight::kTime, Weight::kCalls};
  if (profile.has_samples()) weights.push_back(Weight::kSamples);
  output.Print(R"({{"flames":{},)", JsonArray(weights, [&](Weight weight) {
                 const FlameTree tree = MakeFlameTree(profile, weight, symbols);
                 for (const std::string& note : tree.notes) {
                   if (std::ranges::count(thinned, note) == 0) thinned.push_back(note);
                 }
                 return FlameJson(tree);
               }));

  const auto function = [&](const FunctionProfile* row) {
    return ReportFunctionJson(profile, *row, symbols);
  };
  const auto edge = [&](const Edge* row) {
    const Measures& measures = row->measures;
    return fmt::format(
        "[{},{},{},{},{},{:d},{},{}]", symbols.NumberOf(row->caller), symbols.NumberOf(row->callee),
        measures.calls, measures.total.count(), measures.samples, measures.total_estimated,
        JsonString(EstimatedCountText(measures)), JsonString(FormatInterval(measures)));
  };
  output.Print(R"("functions":{},)",
               JsonArray(HeaviestRows(profile.functions, kMostReportFunctions, "function", thinned),
                         function));
  output.Print(R"("edges":{},"timeline":)",
               JsonArray(HeaviestRows(profile.edges, kMostReportEdges, "edge", thinned), edge));
  timeline.WriteJson(symbols, output);

  output.Print(R"(,"symbols":{},"facts":{},"thinned":{},"explanation":{},)", symbols.Json(),
               RunFactsJson(profile), JsonArray(thinned, JsonString),
               explanation != nullptr ? ReportExplanationJson(*explanation, profile.run) : "null");
  WriteCaveatMembers(profile, output);
  const Measures all = AllCalls(profile);
  output.Print(R"("calls":{},)", JsonString(HasCount(all) ? FormatCalls(all) : ""));
  output.Print(R"("duration":{},"functionCount":{},"threadCount":{},"lostEvents":{}}})",
               RunLength(profile).count(), profile.functions.size(), profile.threads.size(),
               profile.lost_events);
}

}  // namespace

void WriteHtmlReport(const Profile& profile, const ThinnedTimeline& timeline,
                     const ReportExplanation* explanation, Output& output) {
  const std::string& target = profile.run.target;
  output.Print(R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{}</title>
<style>
{}{}</style>
</head>
<body>
{}<script id="data" type="application/json">)html",
               MarkupText(Abbreviate(Printable(target.empty() ? "Report" : target), 200)),
               kFlameStyles, kReportStyles, kReportBody);
  WriteReportData(profile, timeline, explanation, output);
  output.Print("</script>\n<script>\n{}{}</script>\n</body>\n</html>\n", kFlameScripts,
               kReportScripts);
}

}  // namespace bg
