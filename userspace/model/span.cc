#include "userspace/model/span.h"

#include <algorithm>

namespace bg {

void SpanSink::OnEnter(const Enter& enter) {
  if (enter.track >= stacks_.size()) stacks_.resize(enter.track + 1);
  std::vector<Span>& stack = stacks_[enter.track].spans;
  stacks_[enter.track].time = enter.time;
  stacks_[enter.track].probe_cost = enter.probe_cost;
  Span& span = stack.emplace_back();
  span.track = enter.track;
  span.function = enter.function;
  span.depth = stack.size() - 1;
  span.beginning = enter.beginning;
  span.weight = enter.weight;
  span.start = enter.time;
  span.duration = enter.probe_cost;
  if (!enter.values.empty()) span.arguments.assign(enter.values.begin(), enter.values.end());
  OnSpanBegin(span, span.depth > 0 ? &span - 1 : nullptr);
}

void SpanSink::OnExit(const Exit& exit) {
  BG_CHECK(exit.track < stacks_.size() && !stacks_[exit.track].spans.empty());
  std::vector<Span>& stack = stacks_[exit.track].spans;
  stacks_[exit.track].time = exit.time;
  stacks_[exit.track].probe_cost = exit.probe_cost;
  Span& span = stack.back();
  Span* parent = span.depth > 0 ? &span - 1 : nullptr;
  const Duration probe_cost = exit.probe_cost - span.duration;
  const Duration inside = span.self;
  span.end = exit.time;
  span.ending = exit.ending;
  span.duration = std::max(span.end - span.start - probe_cost, inside);
  span.self = span.duration - inside;
  if (!exit.values.empty()) span.results.assign(exit.values.begin(), exit.values.end());
  span.weighted_ns = span.weight == 1
                         ? static_cast<double>(span.duration.count())
                         : span.weighted_ns + static_cast<double>(span.self.count()) * span.weight;
  if (parent != nullptr) {
    parent->self += span.duration;
    parent->weighted_ns += span.weighted_ns;
  }
  OnSpanEnd(span, parent);
  stack.pop_back();
}

std::span<const Span> SpanSink::OpenSpans(TrackId track) const {
  if (track >= stacks_.size()) return {};
  return stacks_[track].spans;
}

Duration SpanSink::DurationSoFar(const Span& open, Timestamp now) const {
  const Duration probe_cost = stacks_[open.track].probe_cost - open.duration;
  return std::max(now - open.start - probe_cost, open.self);
}

Timestamp SpanSink::latest_call_time() const {
  Timestamp latest;
  for (const Stack& stack : stacks_) latest = std::max(latest, stack.time);
  return latest;
}

}  // namespace bg
