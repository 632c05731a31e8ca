#pragma once

#include <span>

#include "userspace/model/hit.h"

namespace bg {

// Delivers, oldest first, the records from before `horizon`, a time that has passed. Returns how
// many; fewer are delivered than there are if a queue is blocked.
//
// That keeps each thread's records in order although it moves between CPUs. A record's time is
// read before its place in the ring is taken, so everything ahead of it in that ring is older
// than the thread's next record, wherever that goes.
size_t DeliverInOrder(std::span<RecordQueue* const> queues, Timestamp horizon, HitSink& sink);

}  // namespace bg
