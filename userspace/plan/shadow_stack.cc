#include "userspace/plan/shadow_stack.h"

#include <sys/utsname.h>

#include <algorithm>
#include <charconv>

#include "userspace/base/file.h"

namespace bg {
namespace {

bool OurCallProbesSkipShadowStack() {
  utsname system{};
  uname(&system);
  return CallProbesSkipShadowStack(system.release);
}

// With glibc.cpu.x86_shstk=on, even a program that is not marked gets one.
bool TunesShadowStack(std::string_view environment) {
  const size_t start = environment.find("GLIBC_TUNABLES=");
  if (start == std::string_view::npos) return false;
  const std::string_view tunables =
      environment.substr(start, environment.find('\0', start) - start);
  return tunables.find("x86_shstk=on") != std::string_view::npos;
}

}  // namespace

// Only later releases of 7.1 have the fix, so that whole series counts as without it.
bool CallProbesSkipShadowStack(std::string_view release) {
  const char* const end = release.data() + release.size();
  std::pair version(0, 0);
  const char* const dot = std::from_chars(release.data(), end, version.first).ptr;
  if (dot != end) std::from_chars(dot + 1, end, version.second);
  return version < std::pair(7, 2);
}

bool MayHaveShadowStack(const ProcessCode& code, std::string_view environment) {
  // The system's loader always holds the code, and runs it only for the other two reasons.
  const auto may_enable = [](const MappedFile& file) {
    return (file.role == FileRole::kProgram && file.binary->asks_for_shadow_stack()) ||
           (file.role != FileRole::kSystem && file.binary->HasCodeToEnableShadowStack());
  };
  return code.has_shadow_stack || TunesShadowStack(environment) ||
         std::ranges::any_of(code.files, may_enable);
}

bool MayProbeAnyCalls() {
  static const bool may =
      !OurCallProbesSkipShadowStack() ||
      ReadFile("/proc/cpuinfo").value_or("").find(" user_shstk") == std::string::npos;
  return may;
}

bool MayProbeCalls(const ProcessCode& code, const std::string& folder) {
  if (code.has_shadow_stack) return !OurCallProbesSkipShadowStack();
  if (MayProbeAnyCalls()) return true;
  return !MayHaveShadowStack(code,
                             folder.empty() ? "" : ReadFile(folder + "/environ").value_or(""));
}

}  // namespace bg
