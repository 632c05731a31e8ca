// The frames below kOffCpuFrame that say why a goroutine does not run. No thread is on its stack
// meanwhile, so unlike any other time off the CPU, theirs is in no sample.
#pragma once

#include <string>
#include <string_view>

#include "userspace/model/catalog.h"

namespace bg {

inline constexpr const char* kGoSchedulerModule = "[go scheduler]";
inline constexpr const char* kGoRunnableFrame = "[runnable]";

inline FunctionId InternGoWait(Catalog& catalog, std::string name) {
  const ModuleId module = catalog.Intern(Module{kGoSchedulerModule, kGoSchedulerModule});
  return catalog.Intern(Function{std::move(name), module, FunctionKind::kOffCpu});
}

// `reason` is in Go's words, such as "chan receive", or empty if it is not known.
inline FunctionId InternParked(Catalog& catalog, std::string_view reason) {
  return InternGoWait(catalog,
                      reason.empty() ? "[parked]" : "[parked: " + std::string(reason) + "]");
}

inline FunctionId InternRunnable(Catalog& catalog) {
  return InternGoWait(catalog, kGoRunnableFrame);
}

inline bool IsGoWait(const Catalog& catalog, FunctionId id) {
  const Function& function = catalog.function(id);
  return function.kind == FunctionKind::kOffCpu &&
         catalog.module(function.module).name == kGoSchedulerModule;
}

}  // namespace bg
