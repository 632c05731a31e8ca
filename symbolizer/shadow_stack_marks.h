// What a file shows of whether its process will run with a shadow stack.
#pragma once

#include "symbolizer/elf_file.h"

namespace bg {

// Whether its GNU properties include SHSTK.
bool AsksForShadowStack(const ElfFile& file);

// Whether its code holds both numbers of arch_prctl(ARCH_SHSTK_ENABLE) close together. That system
// call is always made in place, since a function that made it could not return.
bool EnablesShadowStack(const ElfFile& file);

}  // namespace bg
