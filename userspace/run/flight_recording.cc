#include "userspace/run/flight_recording.h"

#include <atomic>
#include <csignal>

#include "userspace/base/log.h"

namespace bg {
namespace {

// How long a save waits for the other calls of a stall to end.
constexpr Duration kLongestWaitForStall = std::chrono::milliseconds(100);

std::atomic<bool> save_was_signalled;

}  // namespace

FlightRecording::FlightRecording(const FlightOptions& options, const Catalog& catalog,
                                 OutputFile& file)
    : catalog_(catalog),
      limits_(options.slow_calls),
      file_(file),
      recorder_(catalog, {.time = options.keep_time,
                          .bytes = options.keep_bytes.value_or(FlightLimits::kDefaultBytes)}),
      max_triggered_(options.max_saves.value_or(FlightOptions::kDefaultMaxSaves)),
      longest_wait_(
          std::min(kLongestWaitForStall, options.keep_time.value_or(Duration::max()) / 4)) {
  if (limits_.empty()) return;
  watch_.emplace(limits_, catalog, [this](const Span& span) {
    if (due_.empty()) stall_end_ = span.end;
    Trigger(fmt::format("{} took {}", catalog_.function(span.function).name,
                        FormatDuration(span.duration)));
  });
}

Status FlightRecording::Finish() {
  if (!due_.empty()) SaveNext(std::exchange(due_, {}));
  for (const LatencyLimit& limit : limits_) {
    if (!limit.function.MatchesAnyIn(catalog_)) LogWarning(limit.function.WhyUnmatched(catalog_));
  }
  recorder_.Save(file_.output());
  BG_TRY(file_.Publish());
  LogInfo("the run has ended: saved " + file_.path());
  return {};
}

void FlightRecording::OnBegin(const Run& run) {
  struct sigaction action {};
  action.sa_handler = [](int) { save_was_signalled = true; };
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGUSR1, &action, nullptr);
  recorder_.OnBegin(run);
  if (watch_) watch_->OnBegin(run);
}

void FlightRecording::OnMuting(const Muting& muting) {
  recorder_.OnMuting(muting);
  if (watch_) watch_->OnMuting(muting);
}

void FlightRecording::OnEnter(const Enter& enter) {
  recorder_.OnEnter(enter);
  if (watch_) watch_->OnEnter(enter);
}

void FlightRecording::OnExit(const Exit& exit) {
  recorder_.OnExit(exit);
  if (watch_) watch_->OnExit(exit);
}

void FlightRecording::OnNotice(const Notice& notice) {
  recorder_.OnNotice(notice);
  if (notice.anomaly != Anomaly::kTargetCrashed) return;
  stall_end_.reset();
  Trigger("a target crashed");
}

// Saving waits until here, so that a burst of slow calls makes one file, with what the other
// threads did meanwhile.
void FlightRecording::OnProgress(const Progress& progress) {
  recorder_.OnProgress(progress);
  if (save_was_signalled.exchange(false)) {
    if (due_.empty()) due_ = "SIGUSR1";
    stall_end_.reset();
  }
  if (due_.empty()) return;
  if (watch_ && stall_end_) {
    if (watch_->HasCallFrom(*stall_end_) && progress.time - *stall_end_ < longest_wait_) return;
    watch_->ExcuseUntil(progress.time);
  }
  SaveNext(std::exchange(due_, {}));
}

void FlightRecording::Trigger(const std::string& reason) {
  if (!due_.empty() || triggered_ > max_triggered_) return;
  if (triggered_++ < max_triggered_) {
    due_ = reason;
  } else {
    LogWarning(fmt::format("{}, but --max-saves {} is reached; SIGUSR1 still saves", reason,
                           max_triggered_));
  }
}

// A save that fails does not end the run: the next may find room.
void FlightRecording::SaveNext(const std::string& reason) {
  const std::string path = fmt::format("{}.{}", file_.path(), ++saves_);
  if (const Status saved = SaveTo(path); !saved) {
    LogWarning(fmt::format("{}, but {}", reason, saved.error().message));
    return;
  }
  LogInfo(fmt::format("{}: saved {}", reason, path));
}

Status FlightRecording::SaveTo(const std::string& path) {
  BG_ASSIGN(const auto file, OutputFile::Create(path, OutputFile::Kind::kRecording));
  recorder_.Save(file->output());
  return file->Publish();
}

}  // namespace bg
