#pragma once

#include "userspace/model/explanation.h"

namespace bg {

// The recorded arguments and results that nearly all slow calls have, and hardly any other. Each
// list has the values of one call.
std::vector<TellingValue> FindTellingValues(std::span<const std::vector<CallValue>> slow,
                                            std::span<const std::vector<CallValue>> ordinary);

}  // namespace bg
