// The flight recorder in a live run: what makes it save, and the files.
//
// With `FlightOptions::enabled()`, a command gives its filtered stream to a FlightRecording in
// place of a RecordingWriter, and calls Finish after OnEnd.
#pragma once

#include <string>
#include <vector>

#include "userspace/analysis/filters/slow_call_watch.h"
#include "userspace/base/output_file.h"
#include "userspace/recording/flight_recorder.h"

namespace bg {

struct FlightOptions {
  static constexpr uint64_t kDefaultMaxSaves = 10;

  bool enabled() const { return keep_time || keep_bytes || !slow_calls.empty(); }

  std::optional<Duration> keep_time;
  std::optional<uint64_t> keep_bytes;
  std::vector<LatencyLimit> slow_calls;  // The budget must not mute these functions.
  std::optional<uint64_t> max_saves;
};

// Saves to FILE.1, FILE.2 and so on at a slow call, a target's crash or SIGUSR1, and to FILE at the
// end. It handles SIGUSR1 from OnBegin on.
class FlightRecording final : public EventSink {
 public:
  // `file` is FILE, created but not published.
  FlightRecording(const FlightOptions& options, const Catalog& catalog, OutputFile& file);

  // After OnEnd: makes any save that is still due, then writes and publishes FILE.
  [[nodiscard]] Status Finish();

  void OnBegin(const Run& run) override;
  void OnTrack(TrackId id, const Track& track) override { recorder_.OnTrack(id, track); }
  void OnTrackEnd(TrackId id) override { recorder_.OnTrackEnd(id); }
  void OnEnter(const Enter& enter) override;
  void OnExit(const Exit& exit) override;
  void OnGap(const Gap& gap) override { recorder_.OnGap(gap); }
  void OnSample(const Sample& sample) override { recorder_.OnSample(sample); }
  void OnCallSample(const CallSample& sample) override { recorder_.OnCallSample(sample); }
  void OnEstimate(const Estimate& estimate) override { recorder_.OnEstimate(estimate); }
  void OnActivity(const Activity& activity) override { recorder_.OnActivity(activity); }
  void OnOrdinaryCalls(const OrdinaryCalls& calls) override { recorder_.OnOrdinaryCalls(calls); }
  void OnNotice(const Notice& notice) override;
  void OnMuting(const Muting& muting) override;
  void OnProgress(const Progress& progress) override;
  void OnEnd(const Outcome& outcome) override { recorder_.OnEnd(outcome); }

 private:
  void Trigger(const std::string& reason);
  void SaveNext(const std::string& reason);
  Status SaveTo(const std::string& path);

  const Catalog& catalog_;
  const std::vector<LatencyLimit> limits_;
  OutputFile& file_;
  FlightRecorder recorder_;
  std::optional<SlowCallWatch> watch_;
  const uint64_t max_triggered_;
  const Duration longest_wait_;
  uint64_t triggered_ = 0;
  uint64_t saves_ = 0;
  std::string due_;  // Why a save is due; empty if none is.
  // The end of the slow call for which it is due, if nothing more urgent has come since.
  std::optional<Timestamp> stall_end_;
};

}  // namespace bg
