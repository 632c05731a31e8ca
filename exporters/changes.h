// A comparison as rows, the largest change first.
#pragma once

#include "userspace/base/output.h"
#include "userspace/model/comparison.h"

namespace bg {

struct ChangeRanking {
  // Self is the default since a function's callers gain as much in total as it does.
  uint64_t Amounts::*by = &Amounts::self;
  size_t most_rows = 20;     // Of functions, and of paths.
  bool whole_names = false;  // Otherwise a table shortens long ones.
};

void WriteChangeTable(const Comparison& comparison, const ChangeRanking& ranking, Output& output);
void WriteChangeJson(const Comparison& comparison, const ChangeRanking& ranking, Output& output);

}  // namespace bg
