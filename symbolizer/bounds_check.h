// Holds a table of function bounds against evidence that owes nothing to it. The kernel puts a
// breakpoint wherever it is told, so a table that is off, or is another build's, would corrupt
// code.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "symbolizer/eh_frame.h"
#include "symbolizer/elf_file.h"

namespace bg {

struct FunctionBounds {
  Address start = 0;
  uint64_t size = 0;  // 0 if the table does not say.

  Address end() const { return start + size; }
};

// What speaks against `table`, such as "41 of 50 called functions are not called at their
// start", or nothing if it fits. It reads a bounded sample of the code. `unwind` is a table
// that has passed this check itself, or an empty one.
std::optional<std::string> EvidenceAgainst(std::vector<FunctionBounds> table, const ElfFile& file,
                                           const EhFrame& unwind);

// Whether it shares only a part of itself with only a part of a range of `unwind`. One may honestly
// lie inside the other, as when assembly has several entries, or several frames.
bool StraddlesUnwindRange(FunctionBounds function, const EhFrame& unwind);

}  // namespace bg
