// The instrument that tells where threads wait, who wakes them, and what they do between two waits
// for work. It puts no probe into a target. It should be the last of a session's instruments: its
// records are read only once all have started.
#pragma once

#include <memory>

#include "userspace/capture/session/instrument.h"

namespace bg {

struct WaitTracerOptions {
  double overhead_percent = 0;  // Its part of the budget; zero for none.
  bool takes_samples = true;
  bool finds_stretches = false;
  // A shorter stretch is only counted.
  Duration floor = std::chrono::microseconds(250);
};

std::unique_ptr<Instrument> MakeWaitTracer(const WaitTracerOptions& options);

}  // namespace bg
