#pragma once

#include "userspace/base/output.h"
#include "userspace/model/explanation.h"

namespace bg {

// One object, which docs/slow.md describes.
void WriteExplanationJson(const Explanation& explanation, Output& output);

}  // namespace bg
