// How the text views write call paths, blocks and wait chains. All that they give is printable.
#pragma once

#include <string>

#include "userspace/model/activity.h"

namespace bg {

// "handle > cache_get > sys_futex_[k]". Of a path longer than `most` the middle is left out.
std::string PathText(const Catalog& catalog, std::span<const FunctionId> path, size_t most = 6);
// "janitor [1234]".
std::string ThreadText(const ThreadName& thread);
// "was running a > b", "was blocked in a > sys_read_[k]".
std::string DoingText(const Catalog& catalog, const PathTime& doing, size_t most = 6);
// "woken by worker [12], which had waited for janitor [13], which was running a > b". The paths
// have only the program's own frames.
std::string ChainText(const Catalog& catalog, std::span<const Waker> chain);
// "waiting for a CPU, behind worker [12]".
std::string RunnableText(std::span<const Waker> chain);
// "blocked in handle > sys_futex_[k]; woken by worker [12]", for a `path` from PathText.
std::string BlockedText(const Catalog& catalog, const std::string& path,
                        std::span<const Waker> chain);

}  // namespace bg
