#include "userspace/capture/sampler/tick_cost.h"

#include <algorithm>
#include <array>

#include "userspace/process/perf_event.h"

namespace bg {

// Ticks show as the longest pauses between readings of the clock. Their median is safe from the few
// that other interrupts make.
Duration MeasureTickCost() {
  constexpr Duration kPeriod = std::chrono::microseconds(125);
  perf_event_attr attributes{};
  attributes.config = PERF_COUNT_SW_CPU_CLOCK;
  attributes.sample_period = kPeriod.count();
  const Result<UniqueFd> clock = OpenSoftwareEvent(attributes, 0, -1);
  if (!clock) return {};
  std::array<Duration, 16> longest{};
  for (Duration& pause : longest) {
    for (Timestamp last = Now(), end = last + kPeriod; last < end;) {
      const Timestamp now = Now();
      pause = std::max(pause, now - std::exchange(last, now));
    }
  }
  std::sort(longest.begin(), longest.end());
  return longest[longest.size() / 2];
}

}  // namespace bg
