#include "tests/support/stream_log.h"

#include <fmt/core.h>

namespace bg {
namespace {

std::string ValueWords(std::span<const Value> values, bool with_names) {
  std::string text;
  for (const Value& value : values) {
    text += (text.empty() ? "" : ",") + (with_names ? value.name + "=" : "") + FormatValue(value);
  }
  return text;
}

}  // namespace

void StreamLog::OnBegin(const Run& begun) {
  StreamRules::OnBegin(begun);
  run = begun;
}

void StreamLog::OnTrack(TrackId id, const Track& track) {
  StreamRules::OnTrack(id, track);
  if (id >= track_names_.size()) track_names_.resize(id + 1);
  track_names_[id] = fmt::format("{}/{}/{}/{}/{}/{}", track.program, track.thread_name, track.pid,
                                 track.tid, static_cast<int>(track.kind), track.number);
  lines.push_back(track_names_[id]);
}

void StreamLog::OnTrackEnd(TrackId id) {
  StreamRules::OnTrackEnd(id);
  lines.push_back(track_names_[id] + " end");
}

void StreamLog::OnEnter(const Enter& enter) {
  StreamRules::OnEnter(enter);
  const Function& function = catalog().function(enter.function);
  constexpr const char* kSigns[] = {"", "^", "%"};
  std::string word = kSigns[static_cast<size_t>(enter.beginning)] + function.name;
  if (enter.weight != 1) word += fmt::format("*{}", enter.weight);
  if (!enter.values.empty()) word += "(" + ValueWords(enter.values, false) + ")";
  Add(enter.track, enter.time, word + "{",
      fmt::format("{} {} {} {}", catalog().module(function.module).path,
                  static_cast<int>(function.kind), enter.probe_cost.count(),
                  ValueWords(enter.values, true)));
}

void StreamLog::OnExit(const Exit& exit) {
  StreamRules::OnExit(exit);
  constexpr const char* kWords[] = {"}", "}!", "}~", "}?"};
  std::string word = kWords[static_cast<size_t>(exit.ending)];
  if (!exit.values.empty()) word += "=" + ValueWords(exit.values, false);
  Add(exit.track, exit.time, word,
      fmt::format("{} {}", exit.probe_cost.count(), ValueWords(exit.values, true)));
}

void StreamLog::OnGap(const Gap& gap) {
  StreamRules::OnGap(gap);
  Add(gap.track, gap.time, fmt::format("gap:{}", gap.lost_events), "");
}

void StreamLog::OnSample(const Sample& sample) {
  StreamRules::OnSample(sample);
  std::string word = "sample";
  std::string rest = std::to_string(sample.span.count());
  for (const SampledFrame& frame : sample.frames) {
    word += (word == "sample" ? ":" : "/") + catalog().function(frame.function).name;
    rest += fmt::format(" {}", frame.line);
  }
  Add(sample.track, sample.time, word, rest);
}

void StreamLog::OnCallSample(const CallSample& sample) {
  StreamRules::OnCallSample(sample);
  std::string word = "called";
  std::string rest;
  for (const SampledFrame& frame : sample.frames) {
    word += (word == "called" ? ":" : "/") + catalog().function(frame.function).name;
    rest += fmt::format(" {}", frame.line);
  }
  if (sample.weight != 1) word += fmt::format("*{}", sample.weight);
  Add(sample.track, sample.time, word, rest);
}

void StreamLog::OnEstimate(const Estimate& estimate) {
  StreamRules::OnEstimate(estimate);
  estimates.push_back(estimate);
  const std::string word =
      fmt::format("estimate:{}={}", catalog().function(estimate.function).name, estimate.calls);
  words += (words.empty() ? "" : " ") + word;
  lines.push_back(fmt::format("{} {} {},{},{} {} {}", ToNs(estimate.since), ToNs(estimate.time),
                              word, estimate.low, estimate.high, estimate.call_samples,
                              estimate.call_sample_weight));
}

void StreamLog::OnMuting(const Muting& muting) {
  lines.push_back(fmt::format("{} {}:{}", ToNs(muting.time), muting.muted ? "mute" : "unmute",
                              catalog().function(muting.function).name));
}

void StreamLog::OnEnd(const Outcome& ended) {
  StreamRules::OnEnd(ended);
  outcome = ended;
}

uint64_t StreamLog::Noticed(Anomaly anomaly) const {
  uint64_t count = 0;
  for (const Notice& notice : notices) count += notice.anomaly == anomaly ? notice.count : 0;
  return count;
}

void StreamLog::Add(TrackId track, Timestamp time, const std::string& word,
                    const std::string& rest) {
  if (word == "}" && words.ends_with('{')) {
    words.back() = ';';
  } else {
    words += (words.empty() ? "" : " ") + word;
  }
  lines.push_back(fmt::format("{} {} {} {}", track_names_[track], ToNs(time), word, rest));
}

}  // namespace bg
