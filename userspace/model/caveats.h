// What a profile lacks or estimates, in words.
#pragma once

#include <string>
#include <vector>

#include "userspace/model/profile.h"

namespace bg {

struct Caveat {
  Severity severity = Severity::kWarning;
  std::string sentence;  // Printable.
};

// Those of the stream, and then those that the functions on show bring with them.
std::vector<AnomalySummary> AllAnomalies(const Profile& profile);

// All of them. Caveats() gives the same sentences without their severities.
std::vector<Caveat> ListCaveats(const Profile& profile);

// The same for a terminal, where a run under the budget should end in few lines: its routine notes
// share one, and that on unwatched functions is shorter. Warnings stay whole.
std::vector<Caveat> BriefCaveats(const Profile& profile);

// How many of the selected functions had no probes for some of the run.
uint64_t PartlyWatchedFunctions(const Profile& profile);

}  // namespace bg
