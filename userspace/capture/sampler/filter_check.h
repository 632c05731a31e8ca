// For a run that only samples: the instrument that shows its filters the targets' names, as the
// tracer does in a run with probes.
#pragma once

#include <memory>
#include <vector>

#include "userspace/capture/session/instrument.h"
#include "userspace/plan/selection/probe_pattern.h"

namespace bg {

std::unique_ptr<Instrument> MakeFilterCheck(std::vector<ProbePattern> filters);

}  // namespace bg
