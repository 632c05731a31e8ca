// The lines below a graph or a report, which start with "#" and say how to read it.
#pragma once

#include "exporters/fields.h"

namespace bg {

// What a graph lacks that --full would show.
struct Omissions {
  size_t paths = 0;
  bool parts_of_names = false;
};

// Tells of the probe cost that was subtracted, the marks of estimates, and what a sample stands for
// if `fields` show samples. For a run whose estimates come from samples it is all one line.
void WriteLegend(const Profile& profile, const std::vector<Field>& fields,
                 const Omissions& omissions, Output& output);

}  // namespace bg
