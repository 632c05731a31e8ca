// What is not an ordinary function, or not a file to put breakpoints in.
#pragma once

#include <string_view>

#include "userspace/plan/code/call_graph.h"

namespace bg {

// Each gives the reason, or nothing if there is none.
std::string_view WhyNotProbeFile(const Binary& binary);
std::string_view WhyNotProbeFunction(CallGraph& graph, const Symbol& symbol);

}  // namespace bg
