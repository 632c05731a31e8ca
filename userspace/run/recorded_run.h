// A live run that goes to a file, for `record` and `profile`.
#pragma once

#include "userspace/run/flight_recording.h"
#include "userspace/run/live_run.h"

namespace bg {

// Returns the exit status. An earlier file at `path` is touched only once the run has begun.
Result<int> RecordRun(LiveRequest request, const std::string& path,
                      const FlightOptions& flight = {});

}  // namespace bg
