// An ifunc's symbol names only a resolver, which the loader runs to choose among several
// implementations. Calls go to the one that it chose.
#pragma once

#include <vector>

#include "symbolizer/binary.h"

namespace bg {

// The functions whose addresses the resolver takes, in order of address. Empty if it takes none, or
// may choose code of another file, as it does for the vDSO's `time`.
std::vector<const Symbol*> ImplementationsOf(const Binary& binary, const Symbol& resolver);

}  // namespace bg
