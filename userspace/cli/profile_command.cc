#include <fmt/core.h>

#include "exporters/flame_graph.h"
#include "exporters/html_report.h"
#include "userspace/analysis/aggregation/aggregator.h"
#include "userspace/analysis/tee.h"
#include "userspace/base/log.h"
#include "userspace/capture/sampler/filter_check.h"
#include "userspace/capture/sampler/sampler.h"
#include "userspace/cli/filter_options.h"
#include "userspace/cli/target_options.h"
#include "userspace/cli/warnings.h"
#include "userspace/recording/reader.h"
#include "userspace/run/recorded_run.h"

namespace bg {
namespace {

class ProfileCommand : public Command {
 public:
  void Declare(Options& options) override {
    options.Text("-o,--output", "FILE", path_,
                 fmt::format("The recording (default {}), or a flame graph if it ends in .svg or "
                             ".html",
                             kDefaultRecording));
    options.Count("--frequency", frequency_,
                  fmt::format("Samples a second on each CPU (default {})", sampler_.frequency));
    options.Flag("--off-cpu", sampler_.off_cpu, "Sample blocked threads too");
    DeclareDwarfLimit(options, dwarf_limit_);
    target_.Declare(options);
    DeclareFilters(options, filters_);
  }

  Result<int> Execute() override {
    sampler_.frequency = frequency_.value_or(sampler_.frequency);
    sampler_.dwarf_limit = dwarf_limit_.value_or(sampler_.dwarf_limit);
    if (sampler_.frequency < 1 || sampler_.frequency > kMaxSampleFrequency) {
      return FailUsage(
          fmt::format("--frequency must be from 1 to {}", FormatCount(kMaxSampleFrequency)),
          "99 suits most runs, and 997 one of a second or two");
    }
    if (filters_.slower_than) {
      return FailUsage("--slower-than would keep no sample, as a profile times no call",
                       "use `record`, or leave it out");
    }
    BG_ASSIGN(LiveRequest request, RequestFor(target_, filters_));
    WarnOfCallFilters(filters_);
    sampler_.buffer_size = std::exchange(request.session.buffer_size, kSamplingSessionBufferSize);
    request.instruments.push_back(MakeSampler(sampler_));
    std::vector<ProbePattern> patterns;
    for (const NamePattern& pattern : filters_.Patterns()) patterns.emplace_back(pattern.matcher());
    if (!patterns.empty()) request.instruments.push_back(MakeFilterCheck(std::move(patterns)));
    const bool is_picture = path_.ends_with(".svg") || path_.ends_with(".html");
    return is_picture ? Draw(std::move(request)) : RecordRun(std::move(request), path_);
  }

 private:
  Result<int> Draw(LiveRequest request) const {
    BG_ASSIGN(const auto file, OutputFile::Create(path_, OutputFile::Kind::kExport));
    Catalog catalog;
    auto run = LiveRun::Open(std::move(request), catalog);
    if (!run) return FailToOpen(run.error());
    Aggregator aggregator(catalog);
    ThinnedTimeline timeline(catalog);
    Tee both(aggregator, timeline);
    const bool is_page = path_.ends_with(".html");
    (*run)->Capture(is_page ? static_cast<EventSink&>(both) : aggregator);

    const Profile profile = aggregator.Snapshot();
    WarnOfCaveats(profile);
    if (is_page) {
      WriteHtmlReport(profile, timeline, nullptr, file->output());
    } else {
      WriteFlameGraph(profile, Weight::kSamples, file->output());
    }
    const Status written = file->Publish();
    if (written) {
      LogInfo(fmt::format("drew {} in {}",
                          CountOf(profile.nodes[Profile::kRoot].measures.samples, "sample"),
                          path_));
    }
    const int status = (*run)->ExitStatus();
    BG_TRY(written);
    return status;
  }

  std::string path_ = kDefaultRecording;
  std::optional<uint64_t> frequency_;
  std::optional<uint64_t> dwarf_limit_;
  SamplerOptions sampler_;
  TargetOptions target_;
  Filters filters_;
};

const RegisterCommand<ProfileCommand> kProfile("profile",
                                               "Sample stacks into a file or a flame graph", 20);

}  // namespace
}  // namespace bg
