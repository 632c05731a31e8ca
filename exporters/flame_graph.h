// Flame graphs as SVG. Each is a complete picture without its script, which adds zoom, search and
// tooltips where the file is opened in a browser.
#pragma once

#include "userspace/base/output.h"
#include "userspace/model/comparison.h"
#include "userspace/model/profile.h"

namespace bg {

void WriteFlameGraph(const Profile& profile, Weight weight, Output& output);

// Widths are those after the change. Red paths gained, and blue ones lost.
void WriteDifferentialFlameGraph(const Comparison& comparison, Output& output);

}  // namespace bg
