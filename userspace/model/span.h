// Pairs each Exit with its Enter. Durations are derived here, once, for every view.
#pragma once

#include <vector>

#include "userspace/model/event.h"

namespace bg {

// One call. What only its Exit tells is unset in OnSpanBegin.
struct Span {
  TrackId track = 0;
  FunctionId function = 0;
  uint32_t depth = 0;
  Beginning beginning = Beginning::kCalled;
  Ending ending = Ending::kReturned;
  float weight = 1;
  Timestamp start;  // As the clock showed them, for timelines.
  Timestamp end;
  Duration duration{};  // Less the cost of probes, but never less than that of the calls inside.
  Duration self{};      // `duration`, less that of the calls inside.
  // With a weight: the nanoseconds of all the calls that it stands for. A call inside it counts by
  // its own weight, as one that was seen each time it ran must not be multiplied.
  double weighted_ns = 0;
  std::vector<Value> arguments;
  std::vector<Value> results;
  uint64_t tag = 0;  // For the sink's own use: set in OnSpanBegin, still there in OnSpanEnd.

  // Whether both ends were seen, so that `duration` is a latency.
  bool is_whole() const {
    return beginning != Beginning::kUnderWay &&
           (ending == Ending::kReturned || ending == Ending::kUnwound);
  }
};

class SpanSink : public EventSink {
 public:
  void OnEnter(const Enter& enter) final;
  void OnExit(const Exit& exit) final;

 protected:
  // `parent` is null for an outermost call.
  virtual void OnSpanBegin(Span& /*span*/, const Span* /*parent*/) {}
  virtual void OnSpanEnd(const Span& /*span*/, const Span* /*parent*/) {}

  // The calls that are open on a track, outermost first.
  std::span<const Span> OpenSpans(TrackId track) const;
  // The duration that an open call has reached at `now`, less the cost of probes.
  Duration DurationSoFar(const Span& open, Timestamp now) const;
  // The time of the latest Enter or Exit on any track.
  Timestamp latest_call_time() const;

 private:
  struct Stack {
    // While a span is open, `duration` holds the probe cost at its start and `self` the time of
    // the calls that have ended inside it.
    std::vector<Span> spans;
    Timestamp time;
    Duration probe_cost{};
  };

  std::vector<Stack> stacks_;
};

}  // namespace bg
