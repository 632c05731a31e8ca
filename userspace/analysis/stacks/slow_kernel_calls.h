// Under a budget, a frequent kernel call is recorded once in so many, and weighted. But every slow
// one is recorded, so one that was drawn and then turns out slow must stand only for itself. This
// stage holds a weighted kernel call back until its end tells which it is.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "userspace/model/hit.h"

namespace bg {

class SlowKernelCalls final : public EventStage {
 public:
  SlowKernelCalls(const Catalog& catalog, EventSink& next) : EventStage(next), catalog_(catalog) {}

  void OnEnter(const Enter& enter) override;
  void OnExit(const Exit& exit) override;
  void OnGap(const Gap& gap) override;
  void OnSample(const Sample& sample) override;

 private:
  struct HeldCall {
    Timestamp start;
    float weight = 1;
    size_t depth = 0;
    std::vector<std::function<void(float weight)>> events;
  };

  HeldCall* HeldOn(TrackId track);

  const Catalog& catalog_;
  std::unordered_map<TrackId, HeldCall> held_;
};

}  // namespace bg
