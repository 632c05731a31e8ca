#pragma once

#include <memory>

#include "userspace/base/output.h"
#include "userspace/model/event.h"

namespace bg {

// Writes a Perfetto trace as events arrive.
std::unique_ptr<EventSink> MakePerfettoWriter(const Catalog& catalog, Output& output);

}  // namespace bg
