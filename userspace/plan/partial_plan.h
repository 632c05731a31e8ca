// Plans that cover only a part of a file, so that the work is in proportion to what is probed.
//
// A large file is planned a few functions at a time, as they are found to run. Each part is planned
// as if -P had named it, and is then merged in: functions and sites keep their numbers.
#pragma once

#include "userspace/plan/process_plan.h"

namespace bg {

struct PlanningBounds {
  // A file with more selected code is planned in parts.
  uint64_t largest_whole = 0;
  // How much more may be planned whole, over all files. It is lowered by what is.
  uint64_t code_left = 0;
  // Pinned functions are planned by themselves, so that they rely on the probes of no other.
  bool isolates_pinned = false;
};

// What a plan that is whole has taken from `code_left`.
uint64_t PlannedCodeOf(const FilePlan& plan);

// As PlanFiles. Of a large file, only the functions that options name are planned at once.
std::vector<FilePlan> PlanWithinBounds(std::vector<MappedFile> files,
                                       std::span<const FilePlan* const> neighbours,
                                       const Selection& selection, const PlanOptions& options,
                                       PlanningBounds& bounds);

// `plan` with some of its deferred functions added, as far as that takes at most `most_sites`.
FilePlan Extended(const FilePlan& plan, std::vector<const Symbol*> symbols,
                  const Selection& selection, const PlanOptions& options, size_t most_sites);

// The two plans are of the same file, and have no function in common.
void MergeInto(Plan& plan, Plan part);

// The functions that `selection` pins, with all that they need for their calls to be timed.
std::vector<uint32_t> PinnedFunctions(const FilePlan& plan, const Selection& selection);

}  // namespace bg
