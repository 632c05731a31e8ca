#include "userspace/analysis/window_scaler.h"

#include <unordered_map>

namespace bg {
namespace {

// About 60 MB. Past it the oldest events go on unweighted, which understates but stays bounded.
constexpr size_t kMostHeldEvents = 1 << 20;

template <typename... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};
template <typename... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

}  // namespace

void WindowScaler::EndWindow(Timestamp sample_start) {
  if (awaits_weight_) return;
  ReleaseUntil(sample_start);
  awaits_weight_ = true;
  std::unordered_map<TrackId, std::vector<Enter*>> open;
  for (Held& event : held_) {
    if (auto* enter = std::get_if<Enter>(&event)) open[enter->track].push_back(enter);
    const auto* exit = std::get_if<Exit>(&event);
    if (exit == nullptr || open[exit->track].empty()) continue;
    Enter* enter = open[exit->track].back();
    open[exit->track].pop_back();
    if (enter->function < is_muted_.size() && is_muted_[enter->function]) window_.push_back(enter);
  }
}

void WindowScaler::Weigh(float weight) {
  for (Enter* enter : window_) enter->weight = weight;
  window_.clear();
  if (std::exchange(awaits_weight_, false)) ReleaseUntil(Timestamp::max());
}

void WindowScaler::OnTrack(TrackId id, const Track& track) {
  tracks_.push_back(track);
  Hold(TrackBegin{id});
}

void WindowScaler::OnTrackEnd(TrackId id) { Hold(TrackEnd{id}); }

void WindowScaler::OnEnter(const Enter& enter) {
  Enter kept = enter;
  kept.values = Keep(enter.values);
  Hold(kept);
}

void WindowScaler::OnExit(const Exit& exit) {
  Exit kept = exit;
  kept.values = Keep(exit.values);
  Hold(kept);
}

void WindowScaler::OnGap(const Gap& gap) { Hold(gap); }

void WindowScaler::OnSample(const Sample& sample) {
  Sample kept = sample;
  kept.frames = frames_.emplace_back(sample.frames.begin(), sample.frames.end());
  Hold(kept);
}

void WindowScaler::OnMuting(const Muting& muting) {
  if (muting.function >= is_muted_.size()) is_muted_.resize(muting.function + 1);
  is_muted_[muting.function] = muting.muted;
  next().OnMuting(muting);
}

void WindowScaler::OnProgress(const Progress& progress) {
  if (!awaits_weight_) ReleaseUntil(progress.time - kLongestSample);
  next().OnProgress(progress);
}

void WindowScaler::OnEnd(const Outcome& outcome) {
  ReleaseUntil(Timestamp::max());
  next().OnEnd(outcome);
}

std::span<const Value> WindowScaler::Keep(std::span<const Value> values) {
  if (values.empty()) return {};
  return values_.emplace_back(values.begin(), values.end());
}

void WindowScaler::Hold(const Held& event) {
  held_.push_back(event);
  if (held_.size() <= kMostHeldEvents) return;
  window_.clear();
  ReleaseOne();
}

void WindowScaler::ReleaseUntil(Timestamp time) {
  const Overloaded time_of{[](const TrackBegin&) { return Timestamp::min(); },
                           [](const TrackEnd&) { return Timestamp::min(); },
                           [](const auto& event) { return event.time; }};
  while (!held_.empty() && std::visit(time_of, held_.front()) < time) ReleaseOne();
}

void WindowScaler::ReleaseOne() {
  const Overloaded release{[&](const Enter& enter) {
                             next().OnEnter(enter);
                             if (!enter.values.empty()) values_.pop_front();
                           },
                           [&](const Exit& exit) {
                             next().OnExit(exit);
                             if (!exit.values.empty()) values_.pop_front();
                           },
                           [&](const Gap& gap) { next().OnGap(gap); },
                           [&](const Sample& sample) {
                             next().OnSample(sample);
                             frames_.pop_front();
                           },
                           [&](const TrackBegin& begin) {
                             next().OnTrack(begin.id, tracks_.front());
                             tracks_.pop_front();
                           },
                           [&](const TrackEnd& end) { next().OnTrackEnd(end.id); }};
  std::visit(release, held_.front());
  held_.pop_front();
}

}  // namespace bg
