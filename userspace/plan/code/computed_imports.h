// Finds the import that a call through a register leads to.
//
// A compiler may load an import's GOT slot once, ahead of a loop or for a retpoline, and the large
// code model works out every address from constants. So constants and loads of slots are followed
// through the registers and the frame, along every path of the function.
#pragma once

#include <map>
#include <string_view>

#include "userspace/plan/code/body.h"

namespace bg {

// The indirect calls and jumps that lead to one import on every path, and their imports.
std::map<Index, std::string_view> ComputedImports(const Binary& binary, const Body& body);

}  // namespace bg
