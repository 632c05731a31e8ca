#include "exporters/changes.h"

#include <algorithm>
#include <cmath>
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
std::vector<const Row*> RankChanges(std::span<const Row> rows, const ChangeRanking& ranking,
                                    const Basis& basis) {
  const auto size = [&](const Row* row) {
    return std::abs(ScaledFigure(*row, ranking.by, basis).gain());
  };
  std::vector<const Row*> ranked;
  for (const Row& row : rows) {
    if (size(&row) != 0) ranked.push_back(&row);
  }
  std::ranges::stable_sort(ranked, std::greater(), size);
  return ranked;
}

struct RankedChanges {
  RankedChanges(const Comparison& comparison, const ChangeRanking& ranking)
      : functions(RankChanges<Change>(comparison.functions, ranking, comparison.basis)),
        paths(RankChanges(std::span(comparison.paths).subspan(1), ranking, comparison.basis)),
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
        basis_(comparison.basis),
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
    const ScaledFigure total(whole, &Amounts::total, basis_);
    const bool is_rough = estimated || basis_.is_estimated();
    output_.Print("{}{}{}: {} before, {} after ({}){}\n", what, basis_.is_scaled() ? " " : "",
                  basis_.Phrase(), Amount(total.before, false, is_rough),
                  Amount(total.after, false, is_rough), Ratio(whole, &Amounts::total),
                  basis_.LengthClause());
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
  std::string Amount(double value, bool is_count, bool estimated) const {
    is_count |= comparison_.unit() == Weight::kCalls;
    if (const auto small = FormatSmallRate(value)) return *small + (is_count ? "" : " ns");
    const uint64_t whole = RoundedRate(value);
    const std::string text = is_count ? FormatCalls({.calls = whole, .estimated = estimated})
                                      : FormatTime(Duration(whole), estimated);
    return text.substr(estimated ? 1 : 0);
  }

  bool IsEstimated(const Change& change) const { return change.estimated || basis_.is_estimated(); }

  // A function that has time but no calls was muted, and its calls were not counted.
  static bool IsUncounted(const Change& change, const Amounts& side) {
    return change.estimated && side.calls == 0 && side.total > 0;
  }

  // The figure before and after.
  std::pair<std::string, std::string> Sides(const Change& change, uint64_t Amounts::*figure) const {
    const bool is_count = figure == &Amounts::calls;
    const auto text = [&](const Amounts& side, double value) -> std::string {
      if (is_count && comparison_.weight == Weight::kTime && IsUncounted(change, side)) return "?";
      return Amount(value, is_count, IsEstimated(change));
    };
    const ScaledFigure scaled(change, figure, basis_);
    return {text(change.before, scaled.before), text(change.after, scaled.after)};
  }

  std::string Ratio(const Change& change, uint64_t Amounts::*figure) const {
    const ScaledFigure scaled(change, figure, basis_);
    if (scaled.before == 0)
      return change.before.calls == 0 && change.before.total == 0 ? "new" : "";
    if (change.after.calls == 0 && change.after.total == 0) return "gone";
    const double gain = scaled.gain() / scaled.before;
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
    const double gain = ScaledFigure(change, by_, basis_).gain();
    const bool is_count = by_ == &Amounts::calls;
    if (!is_count && comparison_.weight == Weight::kTime &&
        ScaledFigure(change, &Amounts::calls, basis_).gain() != 0) {
      const auto [before, after] = Sides(change, &Amounts::calls);
      if (before != after) name += fmt::format("  (calls: {} -> {})", before, after);
    }
    const std::string amount =
        fmt::format("{}{}{}", IsEstimated(change) ? "~" : "", gain > 0 ? '+' : '-',
                    Amount(std::abs(gain), is_count, IsEstimated(change)));
    const auto [before, after] = Sides(change, by_);
    const char* colour = gain > 0 ? "\033[31m" : "\033[34m";
    output_.Print("{}{:>13} {:>8}{} {:>12} {:>12}  {}\n", colour_ ? colour : "", amount,
                  Ratio(change, by_), colour_ ? "\033[0m" : "", before, after, name);
  }

  const Comparison& comparison_;
  const Basis& basis_;
  uint64_t Amounts::*const by_;
  const bool whole_names_;
  Output& output_;
  const bool colour_;
};

// `value` gives the number for each figure.
template <typename Value>
std::string AmountsJson(Value value) {
  return fmt::format(R"({{"calls": {}, "total": {}, "self": {}}})", value(&Amounts::calls),
                     value(&Amounts::total), value(&Amounts::self));
}

std::string ChangeMembers(const Change& change, const Basis& basis) {
  std::string members =
      fmt::format(R"("estimated": {}, "before": {}, "after": {}, "change": {})", change.estimated,
                  AmountsJson([&](auto figure) { return change.before.*figure; }),
                  AmountsJson([&](auto figure) { return change.after.*figure; }),
                  AmountsJson([&](auto figure) { return Gain(change, figure); }));
  if (!basis.is_scaled()) return members;
  const auto scaled = [&](auto figure) { return ScaledFigure(change, figure, basis); };
  return fmt::format(R"({}, "scaled": {{"before": {}, "after": {}, "change": {}}})", members,
                     AmountsJson([&](auto figure) { return scaled(figure).before; }),
                     AmountsJson([&](auto figure) { return scaled(figure).after; }),
                     AmountsJson([&](auto figure) { return scaled(figure).gain(); }));
}

void WriteBasisMembers(const Comparison& comparison, Output& output) {
  const Basis& basis = comparison.basis;
  const bool is_per_call = basis.kind == Basis::Kind::kPerCall;
  const char* name = is_per_call ? "per_call" : basis.is_scaled() ? "per_second" : "totals";
  output.Print(R"( "basis": "{}", "length_before_ns": {}, "length_after_ns": {},)"
               "\n",
               name, basis.before.length.count(), basis.after.length.count());
  if (!basis.is_scaled()) return;
  const ScaledFigure total(comparison.paths[0], &Amounts::total, basis);
  output.Print(R"( "scaled": {{"function": {}, "estimated": {}, "divisor_before": {}, )"
               R"("divisor_after": {}, "total_before": {}, "total_after": {}}},)"
               "\n",
               is_per_call ? JsonString(basis.function) : "null", basis.is_estimated(),
               basis.Divisor(basis.before), basis.Divisor(basis.after), total.before, total.after);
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
  WriteBasisMembers(comparison, output);
  output.Print(" \"functions\": {},\n", JsonArray(ranked.functions, [&](const Change* change) {
                 const Function& function = comparison.catalog.function(change->function);
                 return fmt::format("\n  {{\"name\": {}, \"module\": {}, {}}}",
                                    JsonString(FrameName(function)),
                                    JsonString(comparison.catalog.module(function.module).name),
                                    ChangeMembers(*change, comparison.basis));
               }));
  // A row at a time: each spells out its callers, so together they can take gigabytes.
  output.Write(" \"paths\": [");
  const char* separator = "";
  for (const PathChange* path : ranked.paths) {
    if (output.failed()) return;
    output.Print("{}\n  {{\"path\": {}, {}}}", std::exchange(separator, ","),
                 JsonArray(PathNames(comparison, *path, kMostJsonFrames), JsonString),
                 ChangeMembers(*path, comparison.basis));
  }
  output.Write("]}\n");
}

}  // namespace bg
