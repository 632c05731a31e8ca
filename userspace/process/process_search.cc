#include "userspace/process/process_search.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>

#include "symbolizer/address_space.h"
#include "userspace/base/file.h"

namespace bg {
namespace {

// A kernel thread has no program either. They are many, so they are told apart at little cost: the
// folder of a process's threads has two links, and one more for each.
Result<std::string> ProgramOf(Pid pid) {
  Result<std::string> link = ReadLink(fmt::format("/proc/{}/exe", pid));
  struct stat threads {};
  const bool has_lost_main_thread =
      !link && link.error().code == ENOENT &&
      stat(fmt::format("/proc/{}/task", pid).c_str(), &threads) == 0 && threads.st_nlink > 3;
  return has_lost_main_thread ? ReadLink(LiveProcFolder(pid) + "/exe") : link;
}

class ExecutableSearch {
 public:
  explicit ExecutableSearch(std::string path) : path_(std::move(path)) {}

  std::vector<Pid> Find() {
    std::error_code error;
    const std::string wanted = std::filesystem::weakly_canonical(path_, error);
    const std::lock_guard lock(mutex_);
    const std::map<Pid, std::string> before = std::exchange(found_, {});
    std::vector<Pid> pids;
    for (const Pid pid : NumberedEntries("/proc")) {
      const Result<std::string> link = ProgramOf(pid);
      if (!link) continue;
      const std::string_view program = WithoutDeletedMark(*link);
      // The path may be a link that has moved on to a newer release.
      const auto known = before.find(pid);
      if (program != wanted && (known == before.end() || known->second != program)) continue;
      found_.emplace(pid, program);
      pids.push_back(pid);
    }
    return pids;
  }

 private:
  const std::string path_;
  std::mutex mutex_;
  std::map<Pid, std::string> found_;
};

}  // namespace

Target ExecutableTarget(const std::string& path) {
  return {.find = [search = std::make_shared<ExecutableSearch>(path)] { return search->Find(); },
          .description = path};
}

Target NamedTarget(const std::string& name) {
  constexpr size_t kKeptByKernel = 15;
  const auto find = [comm = name.substr(0, kKeptByKernel) + "\n"] {
    std::vector<Pid> pids = NumberedEntries("/proc");
    std::erase_if(pids, [&](Pid pid) {
      return ReadFile(fmt::format("/proc/{}/comm", pid)).value_or("") != comm;
    });
    return pids;
  };
  return {.find = find, .description = "processes named " + name};
}

}  // namespace bg
