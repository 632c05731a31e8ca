#include "userspace/model/span.h"

#include <algorithm>

namespace bg {

void SpanSink::OnEnter(const Enter& enter) {
  if (enter.track >= stacks_.size()) stacks_.resize(enter.track + 1);
  std::vector<Span>& stack = stacks_[enter.track];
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
  BG_CHECK(exit.track < stacks_.size() && !stacks_[exit.track].empty());
  std::vector<Span>& stack = stacks_[exit.track];
  Span& span = stack.back();
  Span* parent = span.depth > 0 ? &span - 1 : nullptr;
  const Duration probe_cost = exit.probe_cost - span.duration;
  const Duration inside = span.self;
  span.end = exit.time;
  span.ending = exit.ending;
  span.duration = std::max(span.end - span.start - probe_cost, inside);
  span.self = span.duration - inside;
  if (!exit.values.empty()) span.results.assign(exit.values.begin(), exit.values.end());
  if (parent != nullptr) parent->self += span.duration;
  OnSpanEnd(span, parent);
  stack.pop_back();
}

std::span<const Span> SpanSink::OpenSpans(TrackId track) const {
  return track < stacks_.size() ? std::span<const Span>(stacks_[track]) : std::span<const Span>();
}

}  // namespace bg
