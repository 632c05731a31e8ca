#include "userspace/process/file_sharing.h"

#include <algorithm>
#include <filesystem>

#include "userspace/base/file.h"

namespace bg {
namespace {

// Whether any process on the machine might map the file at any time.
bool IsInSystemFolder(std::string_view path) {
  constexpr std::string_view kFolders[] = {"/usr/",   "/bin/",  "/sbin/", "/lib/",
                                           "/lib64/", "/snap/", "/nix/"};
  return std::ranges::any_of(kFolders, [&](std::string_view top) { return path.starts_with(top); });
}

}  // namespace

bool OnlyOurNamespaceMayMap(const std::string& path) {
  // The kernel gives its first PID namespace a fixed number.
  if (ReadLink("/proc/self/ns/pid").value_or("") == "pid:[4026531836]") return true;
  std::error_code error;
  return !IsInSystemFolder(std::filesystem::weakly_canonical(path, error).string());
}

}  // namespace bg
