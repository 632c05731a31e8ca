#include <algorithm>
#include <filesystem>

#include "exporters/changes.h"
#include "exporters/flame_graph.h"
#include "userspace/base/log.h"
#include "userspace/base/output_file.h"
#include "userspace/cli/diff_basis.h"
#include "userspace/cli/input_options.h"

namespace bg {
namespace {

class DiffCommand : public Command {
 public:
  void Declare(Options& options) override {
    options.Text("before", "BEFORE", before_, "The earlier recording");
    options.Text("after", "AFTER", after_, "The later recording");
    options.Choice("--format", {"table", "json", "flamegraph"}, format_,
                   "What to write (default table, or flamegraph to a FILE that ends in .svg)");
    options.Text("-o,--output", "FILE", path_, "Where to write it (default standard output)");
    options.Choice("--weight", {"calls", "time", "samples"}, weight_,
                   "What to compare (default time, or samples in profiles)");
    options.Choice("-s,--sort", {"self", "total", "calls"}, sort_,
                   "Rank by the change in this figure (default self)");
    options.Count("-n,--top", top_, "Only the first N functions and paths (default 20 in a table)");
    options.Flag("--full", whole_names_, "Show whole names in a table");
    basis_.Declare(options);
    DeclareFilters(options, filters_);
  }

  Result<int> Execute() override {
    BG_TRY(CheckUsage());
    BG_TRY(basis_.Check());
    if (format_.empty()) format_ = path_.ends_with(".svg") ? "flamegraph" : "table";
    if (format_ == "flamegraph") {
      if (!sort_.empty()) WarnOfNoEffect("--sort", "on a flame graph");
      if (top_) WarnOfNoEffect("--top", "on a flame graph");
    }
    BG_ASSIGN(const auto file, OutputFile::Create(path_, OutputFile::Kind::kExport));
    Catalog before_names;
    Catalog after_names;
    Input(before_).AlsoConsider(after_);
    BG_ASSIGN(const ComparedRun before, ReadComparedRun(Input(before_), before_names));
    BG_ASSIGN(const ComparedRun after, ReadComparedRun(Input(after_), after_names));
    BG_ASSIGN(const Basis basis, basis_.Choose(before, after));
    BG_ASSIGN(const Comparison comparison,
              Compare(before.profile, after.profile, ChosenWeight(), basis));
    if (sort_ == "calls" && comparison.weight == Weight::kSamples) {
      return FailUsage("samples hold no calls to sort by", "pass --sort self or --sort total");
    }
    const auto is_uncounted = [](const Node& node) { return node.measures.calls_unknown; };
    if ((sort_ == "calls" || comparison.weight == Weight::kCalls) &&
        (std::ranges::any_of(before.profile.nodes, is_uncounted) ||
         std::ranges::any_of(after.profile.nodes, is_uncounted))) {
      LogWarning(
          "some calls were not counted, so a change in a count that is marked ~ may not be real");
    }
    if (format_ == "table") WriteChangeTable(comparison, Ranking(), file->output());
    if (format_ == "json") WriteChangeJson(comparison, Ranking(), file->output());
    if (format_ == "flamegraph") WriteDifferentialFlameGraph(comparison, file->output());
    BG_TRY(file->Publish());
    return 0;
  }

 private:
  Status CheckUsage() const {
    if (after_.empty()) {
      return FailUsage("diff needs two recordings", "run `bpftrace-graph diff BEFORE AFTER`");
    }
    if (before_ == "-" && after_ == "-") {
      return FailUsage("standard input holds only one recording", "name a file for the other");
    }
    if (top_ == 0) return FailUsage("--top must be at least 1", "leave it out");
    for (const std::string& input : {before_, after_}) {
      std::error_code ignored;
      if (path_ != "-" && std::filesystem::equivalent(path_, input, ignored)) {
        return FailUsage(path_ + " is a recording that is being read",
                         "choose another file with -o");
      }
    }
    return {};
  }

  // Each format holds the caveats of both sides itself.
  InputOptions Input(const std::string& path) const {
    return {.path = path, .filters = filters_, .focus = basis_.patterns(), .warns = false};
  }

  std::optional<Weight> ChosenWeight() const {
    if (weight_.empty()) return std::nullopt;
    if (weight_ == "samples") return Weight::kSamples;
    return weight_ == "calls" ? Weight::kCalls : Weight::kTime;
  }

  ChangeRanking Ranking() const {
    ChangeRanking ranking{.whole_names = whole_names_};
    if (sort_ == "total") ranking.by = &Amounts::total;
    if (sort_ == "calls") ranking.by = &Amounts::calls;
    ranking.most_rows = top_.value_or(format_ == "json" ? SIZE_MAX : ranking.most_rows);
    return ranking;
  }

  std::string before_;
  std::string after_;
  std::string format_;
  std::string path_ = "-";
  std::string weight_;
  std::string sort_;
  std::optional<uint64_t> top_;
  bool whole_names_ = false;
  BasisOptions basis_;
  Filters filters_;
};

const RegisterCommand<DiffCommand> kDiff("diff", "Show what changed between two recordings", 80);

}  // namespace
}  // namespace bg
