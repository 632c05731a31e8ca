#pragma once

#include "userspace/base/output.h"
#include "userspace/model/profile.h"

namespace bg {

inline constexpr size_t kDefaultDotNodes = 60;

// A call graph for Graphviz: the `most_nodes` weightiest functions and the main calls between
// them. Its caption says what was left out, and estimated functions are dashed.
void WriteDot(const Profile& profile, Weight weight, size_t most_nodes, Output& output);

}  // namespace bg
