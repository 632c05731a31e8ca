#include "userspace/analysis/stacks/window_scaler.h"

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
  if (window_size_) return;
  ReleaseUntil(sample_start);
  window_size_ = held_.size();
  window_start_ = sample_start;
}

void WindowScaler::Weigh(float weight, Timestamp now) {
  if (!window_size_) return;
  std::vector<WindowWeights::Step> window;
  std::vector<WindowWeights::Step> rest;
  for (size_t i = 0; i < held_.size(); ++i) {
    const WindowWeights::Step step{std::get_if<Enter>(&held_[i]), std::get_if<Exit>(&held_[i])};
    if (step.enter != nullptr || step.exit != nullptr)
      (i < *window_size_ ? window : rest).push_back(step);
  }
  weights_.Apply(window, rest, weight, now - window_start_);
  window_size_.reset();
  ReleaseUntil(Timestamp::max());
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
  weights_.SetMuted(muting.function, muting.muted);
  next().OnMuting(muting);
}

void WindowScaler::OnProgress(const Progress& progress) {
  if (!window_size_) ReleaseUntil(progress.time - kLongestSample);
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
  window_size_.reset();
  ReleaseOne();
}

void WindowScaler::ReleaseUntil(Timestamp time) {
  const Overloaded time_of{[](const TrackBegin&) { return Timestamp::min(); },
                           [](const TrackEnd&) { return Timestamp::min(); },
                           [](const auto& event) { return event.time; }};
  while (!held_.empty() && std::visit(time_of, held_.front()) < time) ReleaseOne();
}

void WindowScaler::ReleaseOne() {
  const Overloaded release{[&](Enter& enter) {
                             weights_.CarryCost(enter.track, enter.probe_cost);
                             next().OnEnter(enter);
                             if (!enter.values.empty()) values_.pop_front();
                           },
                           [&](Exit& exit) {
                             weights_.CarryCost(exit.track, exit.probe_cost);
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
                           [&](const TrackEnd& end) {
                             weights_.ForgetTrack(end.id);
                             next().OnTrackEnd(end.id);
                           }};
  std::visit(release, held_.front());
  held_.pop_front();
}

}  // namespace bg
