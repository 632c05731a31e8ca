#include "userspace/base/invoking_user.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace bg {
namespace {

std::optional<uint32_t> IdFromEnvironment(const char* variable) {
  const char* value = std::getenv(variable);
  const std::string_view text = value != nullptr ? value : "";
  uint32_t id = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), id);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return id;
}

}  // namespace

std::optional<User> InvokingUser() {
  const auto uid = IdFromEnvironment("SUDO_UID");
  const auto gid = IdFromEnvironment("SUDO_GID");
  if (::geteuid() != 0 || !uid || !gid || *uid == 0) return std::nullopt;
  User user{.uid = *uid, .gid = *gid, .groups = {*gid}};
  if (const passwd* account = ::getpwuid(*uid)) {
    int count = 0;
    ::getgrouplist(account->pw_name, *gid, user.groups.data(), &count);
    user.groups.resize(count);
    ::getgrouplist(account->pw_name, *gid, user.groups.data(), &count);
  }
  return user;
}

}  // namespace bg
