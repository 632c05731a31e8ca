#include "userspace/model/runtime_code.h"

#include <algorithm>

#include "userspace/base/text.h"

namespace bg {
namespace {

bool ContainsAny(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return name.find(part) != name.npos; });
}

bool IsInRuntimeLibrary(const Catalog& catalog, FunctionId id) {
  const Function& function = catalog.function(id);
  const std::string& module = catalog.module(function.module).name;
  return IsRuntimeLibrary(module) || module == "[vdso]" || function.name == "_start" ||
         function.name.ends_with("@plt");
}

}  // namespace

bool IsRuntimeLibrary(std::string_view name) {
  return StartsWithAny(
      name, {"ld-",      "libc.",     "libc-",     "libm.",       "libm-",      "libmvec",
             "libdl.",   "libdl-",    "librt.",    "librt-",      "libpthread", "libutil.",
             "libnss_",  "libresolv", "libstdc++", "libc++",      "libgcc_s",   "libgomp",
             "libomp",   "libiomp",   "libatomic", "libunwind",   "libasan",    "libtsan",
             "libubsan", "liblsan",   "libstd-",   "libgfortran", "libquadmath"});
}

bool IsRuntimeCode(const Catalog& catalog, FunctionId function) {
  return IsInRuntimeLibrary(catalog, function) ||
         StartsWithAny(catalog.function(function).name,
                       {"std::", "__gnu_cxx::", "__gthread_", "core::", "alloc::"});
}

CallPath OwnFrames(const Catalog& catalog, std::span<const FunctionId> path) {
  const auto is_kernel = [&](FunctionId id) {
    const FunctionKind kind = catalog.function(id).kind;
    return kind != FunctionKind::kUser && kind != FunctionKind::kMarker;
  };
  const auto user = std::span(path.begin(), std::ranges::find_if(path, is_kernel));
  CallPath own;
  size_t after_own = 0;
  // A thread's own code may all be inlined into the standard library's.
  for (const auto is_runtime : {IsRuntimeCode, IsInRuntimeLibrary}) {
    if (!own.empty()) break;
    for (size_t at = 0; at < user.size(); ++at) {
      if (is_runtime(catalog, user[at])) continue;
      own.push_back(user[at]);
      after_own = at + 1;
    }
  }
  if (after_own < user.size() && user.size() == path.size())
    own.push_back(own.empty() ? user.back() : user[after_own]);
  own.insert(own.end(), path.begin() + std::ssize(user), path.end());
  return own;
}

bool EndsInLock(const Catalog& catalog, std::span<const FunctionId> path) {
  // The system call, the futex's wrappers, and the function that takes the lock.
  constexpr size_t kInnermost = 4;
  return std::ranges::any_of(path.last(std::min(path.size(), kInnermost)), [&](FunctionId id) {
    const std::string& name = catalog.function(id).name;
    return name == "sys_flock" || name == "sys_fcntl" || name == "runtime.lock2" ||
           ContainsAny(name, {"pthread_mutex_", "pthread_rwlock_", "lll_lock_wait", "lock_slow",
                              "lock_contended", "read_contended", "write_contended",
                              "Mutex::LockSlow", "shared_mutex"});
  });
}

}  // namespace bg
