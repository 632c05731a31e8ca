// All that a process has mapped, with the permissions: /proc/PID/maps.
#pragma once

#include <vector>

#include "symbolizer/address_space.h"

namespace bg {

struct Region {
  Mapping mapping;
  bool is_writable = false;
  bool is_executable = false;
  bool is_shared = false;
};

// By address. Lines that make no sense are left out.
std::vector<Region> ParseRegions(std::string_view maps);
Result<std::vector<Region>> ReadRegions(Pid pid);

}  // namespace bg
