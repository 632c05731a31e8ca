// The stages of a FilterChain. Each passes on a stream that keeps the rules of model/event.h.
#pragma once

#include <memory>

#include "userspace/analysis/filters/filters.h"

namespace bg {

using Stage = std::unique_ptr<EventSink>;

// -F, -N, -H and -D, which decide as a call begins.
Stage MakeNameFilter(const Filters& filters, const Catalog& catalog, EventSink& next);
// -t and -C, which keep a call, and with it its callers, as it ends.
Stage MakeOutcomeFilter(const Filters& filters, const Catalog& catalog, EventSink& next);
// --slower-than, which keeps or drops a call of a -F function with all that is inside it.
Stage MakeSlowCallFilter(const Filters& filters, const Catalog& catalog, EventSink& next);
// -r. Calls that reach into the range are under way at its start, or unfinished at its end.
Stage MakeRangeFilter(const Filters& filters, EventSink& next);

// An Enter that is kept for later, with its own copy of the values.
struct HeldEnter {
  explicit HeldEnter(const Enter& from)
      : enter(from), values(from.values.begin(), from.values.end()) {}

  Enter Get() const {
    Enter whole = enter;
    whole.values = values;
    return whole;
  }

  Enter enter;
  std::vector<Value> values;
};

// How long a call has taken at an event, less the cost of probes.
template <typename Event>
Duration TimeInside(const Enter& enter, const Event& event) {
  return std::max(event.time - enter.time - (event.probe_cost - enter.probe_cost), Duration(0));
}

}  // namespace bg
