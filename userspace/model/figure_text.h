// How every view writes a figure that may be an estimate: with its mark, and with no more digits
// than it has.
#pragma once

#include <string>

#include "userspace/model/profile.h"

namespace bg {

// The step in which a run's estimated times come: its sampling period, or zero if they do not come
// from samples.
Duration EstimateStep(const Run& run);

// "~1.24 s", "~27 ms". It has at most three digits, and after the first none finer than `step`.
std::string FormatEstimate(Duration time, Duration step = {});
// FormatEstimate for an estimate, and otherwise FormatDuration.
std::string FormatTime(Duration time, bool estimated, Duration step = {});

// "1,204" if exact, "~105,000" if estimated, and "≥12" or "?" if only a lower bound is known.
std::string FormatCalls(const Measures& measures);
// The 95% interval of the count: "±3%", or "0–12" if it is wider than the count. Empty if the count
// has none.
std::string FormatInterval(const Measures& measures);
// Both, as a phrase: "1 call", "~105,000 calls (±3%)", "≥12 calls", "calls not counted".
std::string DescribeCalls(const Measures& measures);
// False where a count would say nothing, as for a frame that was only found on the stack.
bool HasCount(const Measures& measures);

// The counts of all functions together.
Measures AllCalls(const Profile& profile);
// "65 calls", "~1,200,000 calls", "≥12 calls", "uncounted calls".
std::string DescribeAllCalls(const Profile& profile);

}  // namespace bg
