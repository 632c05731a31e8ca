#include "userspace/process/file_sharing.h"

#include <algorithm>
#include <filesystem>

#include "symbolizer/address_space.h"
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

bool IsMappedByOthers(const Binary& binary, Pid owner) {
  for (const Pid pid : NumberedEntries("/proc")) {
    if (pid == owner) continue;
    const Result<std::vector<Mapping>> mappings = ReadCodeMappings(pid);
    if (!mappings) {
      // Sandboxes shield their init, which is taken to run none of the user's files.
      if (mappings.error().code == EACCES && pid != 1) return true;
      continue;
    }
    // On some file systems a mapping lists another device than stat does.
    if (std::any_of(mappings->begin(), mappings->end(), [&](const Mapping& mapping) {
          return mapping.identity.inode == binary.identity().inode || mapping.path == binary.path();
        })) {
      return true;
    }
  }
  return false;
}

bool IsPrivateTo(const Binary& binary, Pid owner) {
  return !IsInSystemFolder(binary.path()) && !IsMappedByOthers(binary, owner);
}

bool OnlyOurNamespaceMayMap(const std::string& path) {
  // The kernel gives its first PID namespace a fixed number.
  if (ReadLink("/proc/self/ns/pid").value_or("") == "pid:[4026531836]") return true;
  std::error_code error;
  return !IsInSystemFolder(std::filesystem::weakly_canonical(path, error).string());
}

bool KernelHasShadowStacks() {
  return ReadFile("/proc/cpuinfo").value_or("").find(" user_shstk") != std::string::npos;
}

}  // namespace bg
