#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

namespace bg {

struct User {
  uid_t uid;
  gid_t gid;
  std::vector<gid_t> groups;
};

// Whoever ran us through sudo. Nobody if we are not root, or if root ran us.
std::optional<User> InvokingUser();

}  // namespace bg
