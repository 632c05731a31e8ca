// Call paths and activities for tests, written as words.
#pragma once

#include <sstream>
#include <string>

#include "tests/support/call_script.h"

namespace bg {

// "main handle sys_read". "sys_" starts the name of a system call, and "pthread_" that of a
// function of the C library. "page_fault" is what it says.
inline CallPath PathOf(Catalog& catalog, const std::string& words) {
  CallPath path;
  std::istringstream stream(words);
  for (std::string name; stream >> name;) {
    const FunctionKind kind = name.starts_with("sys_")  ? FunctionKind::kSystemCall
                              : name == kPageFaultFrame ? FunctionKind::kKernel
                                                        : FunctionKind::kUser;
    const Module module{name.starts_with("pthread_") ? "libc.so.6" : "server"};
    path.push_back(catalog.Intern(Function{name, catalog.Intern(module), kind}));
  }
  return path;
}

inline std::string WordsOf(const Catalog& catalog, const CallPath& path) {
  std::string words;
  for (const FunctionId id : path) words += (words.empty() ? "" : " ") + catalog.function(id).name;
  return words;
}

inline Timestamp AtMs(double ms) { return kScriptStart + Duration(static_cast<int64_t>(ms * 1e6)); }

// Of thread `tid` of process 1, from and until so many milliseconds into the run. A `waker` of 0 is
// none.
inline Activity ActivityOf(Catalog& catalog, Pid tid, double from, double until, ThreadState state,
                           const std::string& path, Pid waker = 0) {
  const auto name = [](Pid id) { return ThreadName{1, id, "t" + std::to_string(id)}; };
  Activity activity{
      name(tid), AtMs(until), false, {state, PathOf(catalog, path), AtMs(until) - AtMs(from)}};
  if (waker != 0) activity.chain.push_back({name(waker), activity.end});
  return activity;
}

}  // namespace bg
