// The columns of figures in the graph and in the table of functions.
#pragma once

#include <string>
#include <vector>

#include "userspace/model/profile.h"

namespace bg {

struct FigureColumn {
  enum class Unit : uint8_t { kTime, kCalls, kInterval, kSamples, kLatency };

  const char* title;
  Unit unit;
  size_t least_width;  // Of a screen that has room for it.
  uint64_t (*value)(const Measures& measures, const Histogram& latency);
  bool Measures::*estimated;  // Of a time or a latency.

  // `step` is that of the run's estimated times.
  std::string Format(const Measures& measures, const Histogram& latency, Duration step) const;
};

// Those that the profile has figures for. The first is what shares of the whole are taken from.
std::vector<FigureColumn> FigureColumns(const Profile& profile, bool with_latency);

}  // namespace bg
