// Checks what must hold in any profile, after estimates have been put beside measured times.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "userspace/model/profile.h"

namespace bg {

// What the events say of a node's time, apart from how its figures were derived.
struct TimeBounds {
  std::optional<Duration> measured;  // Set if probes timed every call, each standing for itself.
  uint64_t stacks = 0;               // How many it was seen on, if it is an outermost call.
};

// A phrase for the first breach of each rule. There are `bounds` for each node, and `clock` is the
// time that the profile covers.
std::vector<std::string> FindBreaches(const Profile& profile, std::span<const TimeBounds> bounds,
                                      Duration clock);

}  // namespace bg
