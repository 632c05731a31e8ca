#include <unistd.h>

#include <algorithm>

#include "exporters/legend.h"
#include "exporters/summary_json.h"
#include "userspace/analysis/aggregation/thread_profiles.h"
#include "userspace/base/text.h"
#include "userspace/cli/input_options.h"

#include "userspace/cli/view_options.h"
namespace bg {
namespace {

class ReportCommand : public Command {
 public:
  void Declare(Options& options) override {
    options.Choice("--format", {"text", "json"}, format_, "Default text");
    options.Repeated(
        "-s,--sort", "KEY[,KEY]", [this](const std::string& text) { return AddSortKeys(text); },
        "Sort by " + Joined(SortKeys()));
    options.Count("-n,--top", report_.top, "Only the first N functions");
    options.Flag("--by-thread,--task", report_.by_thread, "A table for each thread");
    options.Single("--histogram", "FUNC", PatternsInto(histogram_),
                   "How the latency of FUNC is spread");
    DeclareFields(options, report_.fields);
    input_.Declare(options);
  }

  Result<int> Execute() override {
    if (!report_.fields.fields.empty()) {
      if (format_ == "json") {
        WarnOfNoEffect("--fields", "on JSON, which has every figure");
      } else if (!histogram_.empty()) {
        WarnOfNoEffect("--fields", "with --histogram");
      }
    }
    Catalog catalog;
    input_.warns = false;
    ThreadProfiles threads(catalog);
    BG_ASSIGN(Profile profile, input_.Read(catalog, report_.by_thread ? &threads : nullptr));
    std::vector<Profile> by_thread = threads.Snapshot();
    if (!histogram_.empty()) {
      BG_ASSIGN(profile.functions, FunctionsMatching(histogram_[0], profile));
      for (Profile& part : by_thread) {
        part.functions =
            FunctionsMatching(histogram_[0], part).value_or(std::vector<FunctionProfile>());
      }
      std::erase_if(by_thread, [](const Profile& part) { return part.functions.empty(); });
    }

    Output output(STDOUT_FILENO, "standard output");
    if (format_ == "json") {
      WriteReportJson(profile, by_thread, report_, !histogram_.empty(), output);
    } else {
      if (!report_.by_thread) WriteText(profile, output);
      for (const Profile& part : by_thread) {
        const Track& thread = part.threads.front();
        output.Print("{}# Thread {} {} (pid {}, {})\n", &part == by_thread.data() ? "" : "\n",
                     thread.tid, Printable(thread.thread_name), thread.pid,
                     Printable(thread.program));
        WriteText(part, output);
      }
      WriteLegend(profile, report_.fields.fields, {}, output);
    }
    BG_TRY(output.Flush());
    for (const std::string& key : report_.sort) {
      if (!CanSortBy(profile, key))
        WarnOfNoEffect("--sort " + key, "here: that figure is zero for every function");
    }
    WarnOfCaveats(profile);
    return 0;
  }

 private:
  Status AddSortKeys(const std::string& text) {
    const std::vector<std::string> known = SortKeys();
    for (std::string_view key : SplitList(text)) {
      // These two are uftrace's spellings.
      if (key == "call") key = "calls";
      if (key == "func") key = "name";
      if (std::find(known.begin(), known.end(), key) == known.end()) {
        return FailUsage(fmt::format("'{}' is not a sort key", key),
                         "choose from " + Joined(known));
      }
      report_.sort.emplace_back(key);
    }
    return {};
  }

  void WriteText(const Profile& profile, Output& output) const {
    if (histogram_.empty()) return WriteReport(profile, report_, output);
    const char* separator = "";
    for (const FunctionProfile* row : ReportRows(profile, report_)) {
      output.Write(std::exchange(separator, "\n"));
      WriteLatency(profile, *row, output);
    }
  }

  InputOptions input_;
  ReportOptions report_;
  std::string format_ = "text";
  std::vector<NamePattern> histogram_;
};

const RegisterCommand<ReportCommand> kReport("report", "Print each function's calls and times", 40);

}  // namespace
}  // namespace bg
