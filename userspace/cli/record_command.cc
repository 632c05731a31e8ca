#include <fmt/core.h>

#include "userspace/cli/filter_options.h"
#include "userspace/cli/flight_options.h"
#include "userspace/cli/trace_options.h"
#include "userspace/recording/reader.h"
#include "userspace/run/recorded_run.h"

namespace bg {
namespace {

class RecordCommand : public Command {
 public:
  void Declare(Options& options) override {
    options.Text("-o,--output", "FILE", path_,
                 fmt::format("The recording (default {})", kDefaultRecording));
    target_.Declare(options);
    trace_.Declare(options);
    DeclareFilters(options, filters_);
    DeclareFlightOptions(options, flight_);
  }

  Result<int> Execute() override {
    BG_TRY(CheckFlightOptions(flight_, path_));
    BG_ASSIGN(LiveRequest request, RequestFor(target_, filters_));
    for (const LatencyLimit& limit : flight_.slow_calls) trace_.Pin(limit.function);
    BG_TRY(trace_.AddTo(request, TraceOptions::Shown::kCalls));
    return RecordRun(std::move(request), path_, flight_);
  }

 private:
  std::string path_ = kDefaultRecording;
  TargetOptions target_;
  TraceOptions trace_;
  Filters filters_;
  FlightOptions flight_;
};

const RegisterCommand<RecordCommand> kRecord("record", "Trace calls into a file", 10);

}  // namespace
}  // namespace bg
