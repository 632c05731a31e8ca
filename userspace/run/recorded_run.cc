#include "userspace/run/recorded_run.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "userspace/base/log.h"
#include "userspace/recording/writer.h"
#include "userspace/run/caveats.h"

#include "userspace/model/caveats.h"
#include "userspace/model/muted_functions.h"
namespace bg {
namespace {

// What `info` would warn of, without the cost of building the call tree.
class CaveatCollector final : public EventStage {
 public:
  CaveatCollector(const Catalog& catalog, EventSink& next) : EventStage(next), catalog_(catalog) {
    profile_.catalog = &catalog;
  }

  void OnBegin(const Run& run) override {
    profile_.run = run;
    next().OnBegin(run);
  }
  void OnEnter(const Enter& enter) override {
    has_frames_ = true;
    if (enter.beginning == Beginning::kCalled) ++calls_;
    next().OnEnter(enter);
  }
  void OnSample(const Sample& sample) override {
    has_samples_ = true;
    // A trace counts only the samples on a CPU, as `info` does.
    if (!profile_.run.samples_muted_functions || !EndsOffCpu(catalog_, sample.frames)) {
      sampled_ += sample.span;
    }
    next().OnSample(sample);
  }
  void OnCallSample(const CallSample& sample) override {
    has_samples_ = true;
    next().OnCallSample(sample);
  }
  void OnNotice(const Notice& notice) override {
    constexpr size_t kMostDetails = 3;
    AnomalySummary& summary =
        summaries_.try_emplace(notice.anomaly, AnomalySummary{notice.anomaly}).first->second;
    summary.count += notice.count;
    if (!notice.detail.empty() && summary.details.size() < kMostDetails)
      summary.details.push_back(notice.detail);
    next().OnNotice(notice);
  }
  void OnMuting(const Muting& muting) override {
    if (muting.muted && muted_.insert(muting.function).second) {
      profile_.muted.push_back(muting.function);
    }
    next().OnMuting(muting);
  }

  void Warn(const Outcome& outcome) {
    profile_.outcome = outcome;
    profile_.lost_events = outcome.totals.lost_events;
    profile_.nodes.resize(has_frames_ || has_samples_ ? 2 : 1);
    for (const auto& [anomaly, summary] : summaries_) {
      if (Describe(anomaly).severity == Severity::kWarning || !has_frames_) {
        profile_.anomalies.push_back(summary);
      }
    }
    WarnOfCaveats(profile_);
  }

  std::string Contents() const {
    const Run& run = profile_.run;
    if (run.sample_period == Duration(0)) return CountOf(calls_, "call");
    std::string samples = CountOf((sampled_ + run.sample_period / 2) / run.sample_period, "sample");
    if (!run.traces_calls) return samples;
    return CountOf(calls_, "call") +
           (PartlyWatchedFunctions(profile_) > 0 ? " and " + samples : "");
  }

 private:
  const Catalog& catalog_;
  Profile profile_;
  std::set<FunctionId> muted_;
  std::map<Anomaly, AnomalySummary> summaries_;
  bool has_frames_ = false;
  bool has_samples_ = false;
  uint64_t calls_ = 0;
  Duration sampled_{};
};

}  // namespace

Result<int> RecordRun(LiveRequest request, const std::string& path, const FlightOptions& flight) {
  BG_ASSIGN(const auto file, OutputFile::Create(path, OutputFile::Kind::kRecording));
  Catalog catalog;
  auto run = LiveRun::Open(std::move(request), catalog);
  if (!run) return FailToOpen(run.error());

  std::optional<FlightRecording> latest;
  std::optional<RecordingWriter> writer;
  if (flight.enabled()) {
    latest.emplace(flight, catalog, *file);
  } else {
    writer.emplace(catalog, file->output());
  }
  CaveatCollector caveats(catalog, latest ? static_cast<EventSink&>(*latest) : *writer);
  // The file takes its name once it holds a first block, and from then on outlives us.
  Status written;
  bool is_published = false;
  const auto has_failed = [&] {
    if (writer && written) written = writer->status();
    if (writer && written && !std::exchange(is_published, true)) written = file->Publish();
    return !written;
  };
  const Outcome outcome = (*run)->Capture(caveats, has_failed);
  if (latest) written = latest->Finish();
  if (!has_failed()) {
    caveats.Warn(outcome);
    if (writer) {
      LogInfo(fmt::format("wrote {} to {} ({})", caveats.Contents(), path,
                          FormatSize(writer->bytes_written())));
    }
  }
  const int status = (*run)->ExitStatus();
  BG_TRY(written);
  return status;
}

}  // namespace bg
