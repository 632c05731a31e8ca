#pragma once

#include "userspace/capture/tracer/probe_programs.h"

namespace bg {

// Measures what a hit costs, with the real programs on a few instructions of our own. Call it
// before the run begins: it empties the rings.
Result<ProbeCosts> Calibrate(SharedMaps& maps, ProbePrograms& programs);

}  // namespace bg
