#pragma once

#include <string>
#include <vector>

#include "tests/support/stream_rules.h"

namespace bg {

// Checks the rules, and keeps the stream in forms that tests can compare.
class StreamLog final : public StreamRules {
 public:
  using StreamRules::StreamRules;

  void OnBegin(const Run& begun) override;
  void OnTrack(TrackId id, const Track& track) override;
  void OnTrackEnd(TrackId id) override;
  void OnEnter(const Enter& enter) override;
  void OnExit(const Exit& exit) override;
  void OnGap(const Gap& gap) override;
  void OnSample(const Sample& sample) override;
  void OnCallSample(const CallSample& sample) override;
  void OnEstimate(const Estimate& estimate) override;
  void OnNotice(const Notice& notice) override { notices.push_back(notice); }
  void OnMuting(const Muting& muting) override;
  void OnEnd(const Outcome& ended) override;

  // The sum of the counts in the notices of one kind.
  uint64_t Noticed(Anomaly anomaly) const;

  // Calls, gaps, samples and estimates in the words of PlayScript, without times, tracks or
  // intervals. An unfinished call ends in "}~".
  std::string words;
  // A line for each event but notices and progress, with every field, and names in place of ids.
  std::vector<std::string> lines;
  std::vector<Notice> notices;
  std::vector<Estimate> estimates;
  Run run;
  Outcome outcome;

 private:
  void Add(TrackId track, Timestamp time, const std::string& word, const std::string& rest);

  std::vector<std::string> track_names_;
};

}  // namespace bg
