#include "userspace/analysis/stacks/slow_kernel_calls.h"

namespace bg {

SlowKernelCalls::HeldCall* SlowKernelCalls::HeldOn(TrackId track) {
  if (held_.empty()) return nullptr;
  const auto found = held_.find(track);
  return found != held_.end() ? &found->second : nullptr;
}

void SlowKernelCalls::OnEnter(const Enter& enter) {
  HeldCall* call = HeldOn(enter.track);
  if (call == nullptr) {
    // A preemption of user code is no call, and a long one is drawn like any other.
    if (enter.weight == 1 || catalog_.function(enter.function).kind == FunctionKind::kOffCpu) {
      return next().OnEnter(enter);
    }
    call = &(held_[enter.track] = {enter.time, enter.weight});
  }
  ++call->depth;
  call->events.emplace_back(
      [this, copy = enter,
       values = std::vector(enter.values.begin(), enter.values.end())](float weight) mutable {
        copy.values = values;
        copy.weight = weight;
        next().OnEnter(copy);
      });
}

void SlowKernelCalls::OnExit(const Exit& exit) {
  HeldCall* call = HeldOn(exit.track);
  if (call == nullptr) return next().OnExit(exit);
  if (--call->depth > 0) {
    call->events.emplace_back(
        [this, copy = exit,
         values = std::vector(exit.values.begin(), exit.values.end())](float) mutable {
          copy.values = values;
          next().OnExit(copy);
        });
    return;
  }
  const float weight = exit.time - call->start >= kSlowKernelCall ? 1 : call->weight;
  for (const auto& send : call->events) send(weight);
  held_.erase(exit.track);
  next().OnExit(exit);
}

void SlowKernelCalls::OnGap(const Gap& gap) {
  HeldCall* call = HeldOn(gap.track);
  if (call == nullptr) return next().OnGap(gap);
  call->events.emplace_back([this, gap](float) { next().OnGap(gap); });
}

void SlowKernelCalls::OnSample(const Sample& sample) {
  HeldCall* call = HeldOn(sample.track);
  if (call == nullptr) return next().OnSample(sample);
  call->events.emplace_back(
      [this, copy = sample,
       frames = std::vector(sample.frames.begin(), sample.frames.end())](float weight) mutable {
        copy.frames = frames;
        copy.span = std::chrono::duration_cast<Duration>(copy.span * weight);
        next().OnSample(copy);
      });
}

}  // namespace bg
