// Turns the records of a dump into named stacks, and adds what the targets' memory tells: the
// owners of locks, and goroutines.
#pragma once

#include "userspace/decode/stack_reader.h"
#include "userspace/model/thread_dump.h"

namespace bg {

// Each record is a bg_wait_record with what follows it.
ThreadDump ReadThreadDump(std::span<const std::vector<uint8_t>> records, StackReader& stacks,
                          Catalog& catalog);

}  // namespace bg
