#include "exporters/changes.h"

#include <algorithm>
#include <span>

#include "exporters/escape.h"
#include "exporters/flame_tree.h"
#include "exporters/text_style.h"
#include "userspace/base/text.h"
#include "userspace/model/figure_text.h"

namespace bg {
namespace {

constexpr size_t kMostTableFrames = 5;
constexpr size_t kMostJsonFrames = 512;

int64_t Gain(const Change& change, uint64_t Amounts::*figure) {
  return static_cast<int64_t>(change.after.*figure - change.before.*figure);
}

// Those that changed at all, the largest change in either direction first.
template <typename Row>
std::vector<const Row*> RankChanges(std::span<const Row> rows, const ChangeRanking& ranking) {
  std::vector<const Row*> ranked;
  for (const Row& row : rows) {
    if (Gain(row, ranking.by) != 0) ranked.push_back(&row);
  }
  std::ranges::stable_sort(ranked, std::greater(),
                           [&](const Row* row) { return std::abs(Gain(*row, ranking.by)); });
  return ranked;
}

struct RankedChanges {
  RankedChanges(const Comparison& comparison, const ChangeRanking& ranking)
      : functions(RankChanges<Change>(comparison.functions, ranking)),
        paths(RankChanges(std::span(comparison.paths).subspan(1), ranking)),
        all_functions(functions.size()),
        all_paths(paths.size()) {
    functions.resize(std::min(all_functions, ranking.most_rows));
    paths.resize(std::min(all_paths, ranking.most_rows));
  }

  std::vector<const Change*> functions;
  std::vector<const PathChange*> paths;
  size_t all_functions;
  size_t all_paths;
};

// The innermost `most` names, outermost first. If there are more, the first is an ellipsis.
std::vector<std::string> PathNames(const Comparison& comparison, const PathChange& path,
                                   size_t most) {
  std::vector<std::string> names;
  for (const PathChange* at = &path; at != comparison.paths.data();
       at = &comparison.paths[at->parent]) {
    if (names.size() == most) {
      names.emplace_back("\u2026");
      break;
    }
    names.push_back(FrameName(comparison.catalog.function(at->function)));
  }
  std::ranges::reverse(names);
  return names;
}

class ChangeTable {
 public:
  ChangeTable(const Comparison& comparison, const ChangeRanking& ranking, Output& output)
      : comparison_(comparison),
        by_(ranking.by),
        whole_names_(ranking.whole_names),
        output_(output),
        colour_(output.wants_colour()) {}

  void Write(const RankedChanges& ranked) {
    const PathChange& whole = comparison_.paths[0];
    const bool estimated = std::ranges::any_of(comparison_.paths, &Change::estimated);
    const char* what = comparison_.weight == Weight::kCalls     ? "Calls"
                       : comparison_.weight == Weight::kSamples ? "Sampled time"
                       : estimated                              ? "Measured and estimated time"
                                                                : "Measured time";
    output_.Print("{}: {} before, {} after ({})\n", what,
                  Amount(whole.before.total, false, estimated),
                  Amount(whole.after.total, false, estimated), Ratio(whole, &Amounts::total));
    if (ranked.functions.empty() && ranked.paths.empty()) output_.Write("Nothing changed.\n");

    WriteHeading("Function", ranked.functions.size(), ranked.all_functions);
    for (const Change* change : ranked.functions) {
      WriteRow(*change,
               Name(FrameName(comparison_.catalog.function(change->function)), kLineWidth));
    }
    WriteHeading("Path", ranked.paths.size(), ranked.all_paths);
    for (const PathChange* path : ranked.paths) {
      std::string text;
      for (const std::string& name : PathNames(comparison_, *path, kMostTableFrames)) {
        text += (text.empty() ? "" : " > ") + Name(name, kLeastRoomForName);
      }
      WriteRow(*path, text);
    }
    if (!comparison_.caveats.empty()) output_.Write("\n");
    for (const std::string& caveat : comparison_.caveats) output_.Print("{}\n", caveat);
  }

 private:
  std::string Name(std::string_view name, size_t limit) const {
    return ShortenName(Printable(name), whole_names_ ? SIZE_MAX : limit);
  }

  // An estimate has the digits of one, but not its mark: a row has that once, on its change.
  std::string Amount(uint64_t value, bool is_count, bool estimated) const {
    const std::string text = is_count || comparison_.unit() == Weight::kCalls
                                 ? FormatCalls({.calls = value, .estimated = estimated})
                                 : FormatTime(Duration(value), estimated);
    return text.substr(estimated ? 1 : 0);
  }

  // A function that has time but no calls was muted, and its calls were not counted.
  static bool IsUncounted(const Change& change, const Amounts& side) {
    return change.estimated && side.calls == 0 && side.total > 0;
  }

  std::string Side(const Change& change, const Amounts& side, uint64_t Amounts::*figure) const {
    const bool is_count = figure == &Amounts::calls;
    if (is_count && comparison_.weight == Weight::kTime && IsUncounted(change, side)) return "?";
    return Amount(side.*figure, is_count, change.estimated);
  }

  static std::string Ratio(const Change& change, uint64_t Amounts::*figure) {
    const uint64_t before = change.before.*figure;
    if (before == 0) return change.before.calls == 0 && change.before.total == 0 ? "new" : "";
    if (change.after.calls == 0 && change.after.total == 0) return "gone";
    const double gain = static_cast<double>(Gain(change, figure)) / static_cast<double>(before);
    return gain >= 9 ? fmt::format("x{:.0f}", gain + 1) : fmt::format("{:+.1f}%", 100 * gain);
  }

  void WriteHeading(std::string_view subject, size_t shown, size_t all) {
    if (shown == 0) return;
    const char* figure = by_ == &Amounts::calls || comparison_.unit() == Weight::kCalls ? "Calls"
                         : by_ == &Amounts::self                                        ? "Self"
                                                                                        : "Total";
    output_.Print("\n{}{:>13} {:>8} {:>12} {:>12}  ", colour_ ? "\033[1m" : "",
                  fmt::format("{} change", figure), "", "Before", "After");
    output_.Print("{}{}{}\n", subject,
                  shown < all ? fmt::format(" (first {} of {})", shown, FormatCount(all)) : "",
                  colour_ ? "\033[0m" : "");
  }

  void WriteRow(const Change& change, std::string name) {
    const int64_t gain = Gain(change, by_);
    const bool is_count = by_ == &Amounts::calls;
    const uint64_t calls_before = change.before.calls;
    if (!is_count && comparison_.weight == Weight::kTime && calls_before != change.after.calls) {
      name += fmt::format("  (calls: {} -> {})", Side(change, change.before, &Amounts::calls),
                          Side(change, change.after, &Amounts::calls));
    }
    const std::string amount =
        fmt::format("{}{}{}", change.estimated ? "~" : "", gain > 0 ? '+' : '-',
                    Amount(std::abs(gain), is_count, change.estimated));
    const char* colour = gain > 0 ? "\033[31m" : "\033[34m";
    output_.Print("{}{:>13} {:>8}{} {:>12} {:>12}  {}\n", colour_ ? colour : "", amount,
                  Ratio(change, by_), colour_ ? "\033[0m" : "", Side(change, change.before, by_),
                  Side(change, change.after, by_), name);
  }

  const Comparison& comparison_;
  uint64_t Amounts::*const by_;
  const bool whole_names_;
  Output& output_;
  const bool colour_;
};

std::string ChangeMembers(const Change& change) {
  const auto amounts = [](auto calls, auto total, auto self) {
    return fmt::format(R"({{"calls": {}, "total": {}, "self": {}}})", calls, total, self);
  };
  const auto side = [&](const Amounts& of) { return amounts(of.calls, of.total, of.self); };
  return fmt::format(R"("estimated": {}, "before": {}, "after": {}, "change": {})",
                     change.estimated, side(change.before), side(change.after),
                     amounts(Gain(change, &Amounts::calls), Gain(change, &Amounts::total),
                             Gain(change, &Amounts::self)));
}

}  // namespace

void WriteChangeTable(const Comparison& comparison, const ChangeRanking& ranking, Output& output) {
  ChangeTable(comparison, ranking, output).Write(RankedChanges(comparison, ranking));
}

void WriteChangeJson(const Comparison& comparison, const ChangeRanking& ranking, Output& output) {
  const RankedChanges ranked(comparison, ranking);
  const PathChange& whole = comparison.paths[0];
  output.Print(R"({{"weight": "{}", "unit": "{}", "total_before": {}, "total_after": {},)"
               "\n \"caveats\": {},\n",
               WeightName(comparison.weight), comparison.unit() == Weight::kCalls ? "calls" : "ns",
               whole.before.total, whole.after.total, JsonArray(comparison.caveats, JsonString));
  output.Print(" \"functions\": {},\n", JsonArray(ranked.functions, [&](const Change* change) {
                 const Function& function = comparison.catalog.function(change->function);
                 return fmt::format("\n  {{\"name\": {}, \"module\": {}, {}}}",
                                    JsonString(FrameName(function)),
                                    JsonString(comparison.catalog.module(function.module).name),
                                    ChangeMembers(*change));
               }));
  // A row at a time: each spells out its callers, so together they can take gigabytes.
  output.Write(" \"paths\": [");
  const char* separator = "";
  for (const PathChange* path : ranked.paths) {
    if (output.failed()) return;
    output.Print("{}\n  {{\"path\": {}, {}}}", std::exchange(separator, ","),
                 JsonArray(PathNames(comparison, *path, kMostJsonFrames), JsonString),
                 ChangeMembers(*path));
  }
  output.Write("]}\n");
}

}  // namespace bg
