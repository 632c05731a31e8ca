#include "userspace/tui/slowest_calls.h"

#include <fmt/core.h>

#include <algorithm>

namespace bg {
namespace {

constexpr size_t kKeptCallers = 16;

// A call lasts at least as long as one inside it and begins earlier, so it always comes first.
bool IsWorthMore(const KeptCall& left, const KeptCall& right) {
  return left.duration != right.duration ? left.duration > right.duration
                                         : left.order < right.order;
}

}  // namespace

const CallTree* SlowestCalls::Find(FunctionId function) const {
  const auto found = slowest_.find(function);
  return found == slowest_.end() ? nullptr : &found->second;
}

void SlowestCalls::OnTrack(TrackId id, const Track& track) {
  if (id >= tracks_.size()) tracks_.resize(id + 1);
  tracks_[id].thread = fmt::format("{} {}", track.thread_name, track.tid);
}

void SlowestCalls::OnSpanBegin(Span& span, const Span* /*parent*/) {
  TrackCalls& track = tracks_[span.track];
  track.open.push_back({track.ended.size(), ++track.begun});
}

void SlowestCalls::OnSpanEnd(const Span& span, const Span* parent) {
  TrackCalls& track = tracks_[span.track];
  const OpenCall call = track.open.back();
  track.open.pop_back();
  const bool is_context = samples_muted_functions_ && span.beginning == Beginning::kUnderWay &&
                          span.ending == Ending::kUnseen;
  track.ended.push_back({span.function, span.depth, call.order, span.start, span.duration,
                         span.self, span.ending, is_context});

  const CallTree* known = Find(span.function);
  if (span.is_whole() && (known == nullptr || span.duration > known->calls.back().duration)) {
    CallTree& tree = slowest_[span.function];
    tree.thread = track.thread;
    tree.calls_inside = track.begun - call.order;
    tree.calls.assign(track.ended.begin() + call.first_inside, track.ended.end());
    tree.values = span.arguments;
    tree.values.insert(tree.values.end(), span.results.begin(), span.results.end());
    tree.callers.clear();
    const auto callers = OpenSpans(span.track).first(span.depth);
    for (const Span& caller : callers.last(std::min(callers.size(), kKeptCallers))) {
      tree.callers.push_back(caller.function);
    }
  }

  if (parent == nullptr) {
    track.ended.clear();
  } else if (track.ended.size() - track.open.back().first_inside >= 2 * kept_) {
    Thin(track.ended, track.open.back().first_inside);
  }
}

void SlowestCalls::Thin(std::vector<KeptCall>& calls, size_t first) const {
  std::vector<KeptCall> ranked(calls.begin() + first, calls.end());
  std::ranges::nth_element(ranked, ranked.begin() + kept_, IsWorthMore);
  const auto is_left_out = [&](const KeptCall& call) { return !IsWorthMore(call, ranked[kept_]); };
  calls.erase(std::remove_if(calls.begin() + first, calls.end(), is_left_out), calls.end());
}

}  // namespace bg
