#include "userspace/base/version.h"

namespace bg {

std::string_view Version() { return BG_VERSION; }

}  // namespace bg
