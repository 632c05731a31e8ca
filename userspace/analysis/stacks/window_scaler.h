// Under a budget, hot functions are traced only in short windows. How much work a window stands
// for is known only when the next one opens, so this stage holds events back until then, and
// gives the window's calls of muted functions their weight.
#pragma once

#include <deque>
#include <variant>
#include <vector>

#include "userspace/analysis/stacks/window_weights.h"

namespace bg {

class WindowScaler final : public EventStage {
 public:
  // No window reaches further back than this when it ends.
  static constexpr Duration kLongestSample = std::chrono::milliseconds(250);

  using EventStage::EventStage;

  // The calls that began since `sample_start` and have ended by now are the window.
  void EndWindow(Timestamp sample_start);
  void Weigh(float weight, Timestamp now);

  void OnTrack(TrackId id, const Track& track) override;
  void OnTrackEnd(TrackId id) override;
  void OnEnter(const Enter& enter) override;
  void OnExit(const Exit& exit) override;
  void OnGap(const Gap& gap) override;
  void OnSample(const Sample& sample) override;
  void OnMuting(const Muting& muting) override;
  void OnProgress(const Progress& progress) override;
  void OnEnd(const Outcome& outcome) override;

 private:
  struct TrackBegin {
    TrackId id;
  };
  struct TrackEnd {
    TrackId id;
  };
  using Held = std::variant<Enter, Exit, Gap, Sample, TrackBegin, TrackEnd>;

  std::span<const Value> Keep(std::span<const Value> values);
  void Hold(const Held& event);
  void ReleaseUntil(Timestamp time);
  void ReleaseOne();

  std::deque<Held> held_;
  // What the held events point into, in their order.
  std::deque<std::vector<Value>> values_;
  std::deque<std::vector<SampledFrame>> frames_;
  std::deque<Track> tracks_;
  WindowWeights weights_;
  std::optional<size_t> window_size_;  // While the first of the held events await their weights.
  Timestamp window_start_;
};

}  // namespace bg
