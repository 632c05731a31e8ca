#pragma once

#include <memory>

#include "userspace/capture/session/instrument.h"

namespace bg {

// An instrument without which the run is still worth having: if it cannot load or start, that is
// noted, and it does nothing.
std::unique_ptr<Instrument> MakeOptional(std::unique_ptr<Instrument> instrument);

}  // namespace bg
