// What `info` would warn of, without the cost of building the call tree.
#pragma once

#include <map>
#include <set>

#include "userspace/model/profile.h"

namespace bg {

class CaveatCollector final : public EventStage {
 public:
  CaveatCollector(const Catalog& catalog, EventSink& next);

  void OnBegin(const Run& run) override;
  void OnEnter(const Enter& enter) override;
  void OnSample(const Sample& sample) override;
  void OnCallSample(const CallSample& sample) override;
  void OnNotice(const Notice& notice) override;
  void OnMuting(const Muting& muting) override;
  void OnEnd(const Outcome& outcome) override;

  // These are for after the end.
  void Warn();
  // For a view that has no graph, and says itself why it is empty.
  void WarnOfLosses() const;
  // "12 calls and 300 samples".
  std::string Contents() const;

 private:
  const Catalog& catalog_;
  Profile profile_;
  std::set<FunctionId> muted_;
  std::map<Anomaly, AnomalySummary> summaries_;
  bool has_frames_ = false;
  bool has_samples_ = false;
  uint64_t calls_ = 0;
  uint64_t stretches_ = 0;
  Duration sampled_{};
};

}  // namespace bg
