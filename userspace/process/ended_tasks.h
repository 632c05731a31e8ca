#pragma once

#include <cerrno>
#include <csignal>
#include <utility>

#include "userspace/base/units.h"

namespace bg {

// Whether a process or thread has this id. A zombie still has it.
inline bool TaskExists(Pid id) { return ::kill(id, 0) == 0 || errno != ESRCH; }

// Erases from a map by id the tasks that are gone and were so at the last call too: whatever they
// wrote has been read since. The values need a `was_gone`. `on_end` sees each before it goes.
template <typename Map, typename OnEnd>
void EraseEnded(Map& tasks, OnEnd on_end) {
  for (auto entry = tasks.begin(); entry != tasks.end();) {
    const bool is_gone = !TaskExists(entry->first);
    if (std::exchange(entry->second.was_gone, is_gone) && is_gone) {
      on_end(entry->second);
      entry = tasks.erase(entry);
    } else {
      ++entry;
    }
  }
}

template <typename Map>
void EraseEnded(Map& tasks) {
  EraseEnded(tasks, [](const auto& /*task*/) {});
}

}  // namespace bg
