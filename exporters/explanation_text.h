// An explanation in plain sentences.
#pragma once

#include <string>
#include <vector>

#include "userspace/base/output.h"
#include "userspace/model/explanation.h"

namespace bg {

// Printable paragraphs, of which the first is the headline.
std::vector<std::string> ExplanationParagraphs(const Explanation& explanation);
// Lines that tell where the time of the slowest call went. Empty if there was no slow one.
std::string ExplanationExample(const Explanation& explanation);

void WriteExplanation(const Explanation& explanation, Output& output);

}  // namespace bg
