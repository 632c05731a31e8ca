// The call graph as an indented tree.
#pragma once

#include <functional>

#include "exporters/fields.h"
#include "userspace/base/output.h"
#include "userspace/model/profile.h"

namespace bg {

struct GraphOptions {
  // The paths with the least time or samples are left out beyond this many. Zero shows all.
  size_t max_paths = 200;
  // Lines are kept within this many characters: a trace's kernel columns go, then the indentation
  // of only callees, then template arguments, and then the middles of names. Zero leaves every line
  // whole.
  size_t width = kLineWidth;
  // A function that calls itself is one line, and a longer cycle is shown twice.
  bool fold_recursion = true;
  // Callees are in the order of their first call unless this is set, or their times come from
  // samples.
  bool heaviest_first = false;
  // If set, only the callers of these functions are shown, and all that they call, merged.
  std::function<bool(const Function&)> focus;
  FieldChoice fields;
};

void WriteGraph(const Profile& profile, const GraphOptions& options, Output& output);

}  // namespace bg
