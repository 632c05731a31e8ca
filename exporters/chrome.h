#pragma once

#include <memory>

#include "userspace/base/output.h"
#include "userspace/model/event.h"

namespace bg {

// Writes the Trace Event Format of chrome://tracing and speedscope as events arrive.
std::unique_ptr<EventSink> MakeChromeWriter(const Catalog& catalog, Output& output);

}  // namespace bg
