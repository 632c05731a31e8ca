#include "userspace/cli/flight_recording.h"

#include <sys/stat.h>

#include <atomic>
#include <csignal>

#include "userspace/base/log.h"

namespace bg {
namespace {

constexpr uint64_t kDefaultMaxSaves = 10;

std::atomic<bool> save_was_signalled;

Result<LatencyLimit> ParseLatencyLimit(const std::string& text) {
  const size_t colon = text.rfind(':');
  const auto limit = ParseDuration(colon == std::string::npos ? "" : text.substr(colon + 1));
  if (!limit) {
    return FailUsage(fmt::format("'{}' does not end in a time", text),
                     "write FUNC:TIME, such as handle_request:20ms");
  }
  BG_ASSIGN(NamePattern function, NamePattern::Parse(text.substr(0, colon)));
  return LatencyLimit{std::move(function), *limit};
}

}  // namespace

void FlightOptions::Declare(Options& options) {
  options.Group("Flight recorder (saves on SIGUSR1, a crash, a slow call, and at the end)");
  options.Time("--keep-last", keep_time, "Keep only the last TIME, in memory");
  options.Size("--keep-size", keep_bytes,
               fmt::format("Keep only the last SIZE, in memory (default {})",
                           FormatSize(FlightLimits::kDefaultBytes)));
  const auto add_limit = [this](const std::string& text) -> Status {
    BG_ASSIGN(LatencyLimit limit, ParseLatencyLimit(text));
    slow_calls.push_back(std::move(limit));
    return {};
  };
  options.Repeated("--save-on-slow", "FUNC:TIME", add_limit,
                   "Save when a call of FUNC has taken longer than TIME");
  options.Count("--max-saves", max_saves,
                fmt::format("Save for N slow calls or crashes (default {})", kDefaultMaxSaves));
  options.Group("Options");
}

Status FlightOptions::Check(const std::string& path) const {
  if (max_saves && !enabled()) {
    return FailUsage("--max-saves is for the flight recorder", "add --keep-last or --keep-size");
  }
  if (keep_time == Duration(0)) {
    return FailUsage("--keep-last 0 would keep nothing", "give a time such as 10s");
  }
  if (keep_bytes && *keep_bytes < FlightLimits::kLeastBytes) {
    return FailUsage("--keep-size is less than " + FormatSize(FlightLimits::kLeastBytes),
                     "give a size with its unit, such as 16MB");
  }
  struct stat found {};
  if (enabled() &&
      (path == "-" || (::lstat(path.c_str(), &found) == 0 && !S_ISREG(found.st_mode)))) {
    return FailUsage("the flight recorder writes several files, and " + path + " is not a file",
                     "name a file with -o");
  }
  return {};
}

FlightRecording::FlightRecording(const FlightOptions& options, const Catalog& catalog,
                                 OutputFile& file)
    : catalog_(catalog),
      limits_(options.slow_calls),
      file_(file),
      recorder_(catalog, {.time = options.keep_time,
                          .bytes = options.keep_bytes.value_or(FlightLimits::kDefaultBytes)}),
      max_triggered_(options.max_saves.value_or(kDefaultMaxSaves)) {
  if (limits_.empty()) return;
  watch_.emplace(limits_, catalog, [this](const Span& span) {
    Trigger(fmt::format("{} took {}", catalog_.function(span.function).name,
                        FormatDuration(span.duration)));
  });
}

Status FlightRecording::Finish() {
  if (!due_.empty()) SaveNext(std::exchange(due_, {}));
  for (const LatencyLimit& limit : limits_) {
    if (limit.function.MatchesAnyIn(catalog_)) continue;
    LogWarning(fmt::format(
        "--save-on-slow {} matches no function that was called; a plain name must match in full",
        limit.function.text()));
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
  if (notice.anomaly == Anomaly::kTargetCrashed) Trigger("a target crashed");
}

// Saving waits until here, so that a burst of slow calls makes one file, with what the other
// threads did meanwhile.
void FlightRecording::OnProgress(const Progress& progress) {
  recorder_.OnProgress(progress);
  if (save_was_signalled.exchange(false) && due_.empty()) due_ = "SIGUSR1";
  if (!due_.empty()) SaveNext(std::exchange(due_, {}));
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
