#include <unistd.h>

#include "userspace/analysis/aggregation/aggregator.h"
#include "userspace/analysis/tee.h"
#include "userspace/cli/filter_options.h"
#include "userspace/cli/trace_options.h"
#include "userspace/cli/view_options.h"
#include "userspace/cli/warnings.h"

namespace bg {
namespace {

class TraceCommand : public Command {
 public:
  void Declare(Options& options) override {
    options.Flag("--stream", streams_, "Print calls as they happen, not a graph at the end");
    view_.DeclareGraph(options);
    view_.DeclareReplay(options);
    view_.DeclareFolding(options);
    target_.Declare(options);
    trace_.Declare(options);
    DeclareFilters(options, filters_);
  }

  Result<int> Execute() override {
    BG_ASSIGN(LiveRequest request, RequestFor(target_, filters_));
    BG_TRY(
        trace_.AddTo(request, streams_ ? TraceOptions::Shown::kCalls : TraceOptions::Shown::kSums));
    view_.WarnOfUnused(streams_);
    if (!streams_) trace_.WarnOfValues("on a graph; pass --stream, or use `record` and `replay`");
    Catalog catalog;
    auto run = LiveRun::Open(std::move(request), catalog);
    if (!run) return FailToOpen(run.error());

    Output output(STDOUT_FILENO, "standard output");
    Aggregator aggregator(catalog);
    ReplayPrinter printer(catalog, view_.replay(true), output);
    Tee both(aggregator, printer);
    (*run)->Capture(streams_ ? static_cast<EventSink&>(both) : aggregator,
                    [&] { return output.failed(); });
    const Profile profile = aggregator.Snapshot();
    if (!streams_) WriteGraph(profile, view_.graph(), output);
    const Status written = output.Flush();
    if (written) WarnOfCaveats(profile);
    const int status = (*run)->ExitStatus();
    BG_TRY(written);
    return status;
  }

 private:
  TargetOptions target_;
  TraceOptions trace_;
  Filters filters_;
  ViewOptions view_;
  bool streams_ = false;
};

const RegisterCommand<TraceCommand> kTrace(
    "", "Show which functions of a running program call which, and where the time goes", 0);

}  // namespace
}  // namespace bg
