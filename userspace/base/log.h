// Progress, warnings and errors: one line each on standard error, made printable on the way.
#pragma once

#include <string_view>

#include "userspace/base/result.h"

namespace bg {

void LogInfo(std::string_view message);
void LogWarning(std::string_view message);
void LogError(const Error& error);
// Shown only with --verbose.
void LogDetail(std::string_view message);
void SetVerbose(bool verbose);

// Shows a line that the next status or message replaces; an empty one clears it. It appears only
// when standard error is a terminal.
void ShowStatus(std::string_view status);

// Whether `fd` is a terminal that takes colour, and NO_COLOR is not set.
bool WantsColour(int fd);

}  // namespace bg
