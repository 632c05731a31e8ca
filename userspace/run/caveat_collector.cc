#include "userspace/run/caveat_collector.h"

#include "userspace/base/log.h"
#include "userspace/model/caveats.h"
#include "userspace/model/muted_functions.h"
#include "userspace/run/caveats.h"

namespace bg {

CaveatCollector::CaveatCollector(const Catalog& catalog, EventSink& next)
    : EventStage(next), catalog_(catalog) {
  profile_.catalog = &catalog;
}

void CaveatCollector::OnBegin(const Run& run) {
  profile_.run = run;
  next().OnBegin(run);
}

void CaveatCollector::OnEnter(const Enter& enter) {
  has_frames_ = true;
  if (enter.beginning == Beginning::kCalled)
    ++(profile_.run.finds_stretches && IsStretch(catalog_.function(enter.function)) ? stretches_
                                                                                    : calls_);
  next().OnEnter(enter);
}

void CaveatCollector::OnSample(const Sample& sample) {
  has_samples_ = true;
  // A trace counts only the samples on a CPU, as `info` does.
  if (!profile_.run.samples_muted_functions || !EndsOffCpu(catalog_, sample.frames)) {
    AddCapped(sampled_, sample.span);
  }
  next().OnSample(sample);
}

void CaveatCollector::OnCallSample(const CallSample& sample) {
  has_samples_ = true;
  next().OnCallSample(sample);
}

void CaveatCollector::OnNotice(const Notice& notice) {
  constexpr size_t kMostDetails = 3;
  AnomalySummary& summary =
      summaries_.try_emplace(notice.anomaly, AnomalySummary{notice.anomaly}).first->second;
  summary.count += notice.count;
  if (!notice.detail.empty() && summary.details.size() < kMostDetails)
    summary.details.push_back(notice.detail);
  next().OnNotice(notice);
}

void CaveatCollector::OnMuting(const Muting& muting) {
  if (muting.muted && muted_.insert(muting.function).second) {
    profile_.muted.push_back(muting.function);
  }
  next().OnMuting(muting);
}

void CaveatCollector::OnEnd(const Outcome& outcome) {
  profile_.outcome = outcome;
  profile_.lost_events = outcome.totals.lost_events;
  next().OnEnd(outcome);
}

void CaveatCollector::Warn() {
  profile_.nodes.resize(has_frames_ || has_samples_ ? 2 : 1);
  for (const auto& [anomaly, summary] : summaries_) {
    if (Describe(anomaly).severity == Severity::kWarning || !has_frames_) {
      profile_.anomalies.push_back(summary);
    }
  }
  WarnOfCaveats(profile_);
}

void CaveatCollector::WarnOfLosses() const {
  for (const auto& [anomaly, summary] : summaries_) {
    const std::string sentence =
        Explain(anomaly, summary.count, summary.details.empty() ? "" : summary.details[0]);
    (Describe(anomaly).severity == Severity::kWarning ? LogWarning
     : anomaly == Anomaly::kNoSymbols                 ? LogInfo
                                                      : LogDetail)(sentence);
  }
}

std::string CaveatCollector::Contents() const {
  const Run& run = profile_.run;
  if (run.finds_stretches)
    return FormatCount(stretches_) + (stretches_ == 1 ? " slow stretch" : " slow stretches");
  if (run.sample_period == Duration(0)) return CountOf(calls_, "call");
  std::string samples = CountOf((sampled_ + run.sample_period / 2) / run.sample_period, "sample");
  if (!run.traces_calls) return samples;
  return CountOf(calls_, "call") + (PartlyWatchedFunctions(profile_) > 0 ? " and " + samples : "");
}

}  // namespace bg
