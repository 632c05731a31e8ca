#include "userspace/process/target.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <optional>
#include <sstream>

#include "symbolizer/address_space.h"
#include "userspace/base/file.h"
#include "userspace/process/own_helpers.h"

namespace bg {
namespace {

std::vector<Pid> ProcessesInCgroup(const std::filesystem::path& top) {
  std::vector<Pid> pids;
  const auto add = [&](const std::filesystem::path& folder) {
    std::istringstream text(ReadFile(folder / "cgroup.procs").value_or(""));
    // Those outside our PID namespace are listed as 0.
    for (Pid pid = 0; text >> pid;) {
      if (pid != 0) pids.push_back(pid);
    }
  };
  add(top);
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(top, error), end; entry != end;
       entry.increment(error)) {
    if (entry->is_directory(error)) add(entry->path());
  }
  return pids;
}

std::optional<std::string> CgroupFolder(const std::string& path) {
  for (const std::string& folder :
       {path, "/sys/fs/cgroup/" + path, "/sys/fs/cgroup/unified/" + path}) {
    if (access((folder + "/cgroup.procs").c_str(), R_OK) == 0) return folder;
  }
  return std::nullopt;
}

}  // namespace

Result<Target> CgroupTarget(const std::string& path, MissingCgroup missing) {
  const auto find = [path] {
    const std::optional<std::string> folder = CgroupFolder(path);
    return folder ? ProcessesInCgroup(*folder) : std::vector<Pid>();
  };
  if (missing == MissingCgroup::kAwait || CgroupFolder(path)) {
    return Target{.find = find, .description = "cgroup " + path};
  }
  return Fail(fmt::format("{} is not a cgroup", path),
              "name a folder below /sys/fs/cgroup; /proc/PID/cgroup tells which a process is in");
}

std::vector<Pid> DescendantsOf(const std::vector<Pid>& pids) {
  if (pids.empty()) return {};
  std::multimap<Pid, Pid> children;
  for (const Pid pid : NumberedEntries("/proc")) {
    const std::string line = ReadFile(fmt::format("/proc/{}/stat", pid)).value_or("");
    // The name, which may hold anything, is followed by the state and the parent.
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    char state = 0;
    if (Pid parent = 0; fields >> state >> parent) children.emplace(parent, pid);
  }
  std::vector<Pid> found = pids;
  for (size_t i = 0; i < found.size(); ++i) {
    while (const auto child = children.extract(found[i])) found.push_back(child.mapped());
  }
  found.erase(found.begin(), found.begin() + static_cast<ptrdiff_t>(pids.size()));
  std::erase_if(found, [](Pid pid) { return !IsUserProcess(pid); });
  return found;
}

std::string DescribeTarget(const Target& target) {
  if (!target.description.empty()) return target.description;
  if (target.all) return "all processes";
  if (!target.command.empty()) return fmt::format("{}", fmt::join(target.command, " "));
  std::vector<std::string> parts;
  for (const Pid pid : target.pids) {
    std::string name = ReadFile(fmt::format("/proc/{}/comm", pid)).value_or("?\n");
    name.pop_back();
    parts.push_back(fmt::format("pid {} ({})", pid, name));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

bool IsUserProcess(Pid pid) {
  if (OwnHelpers::Contains(pid)) return false;
  const Result<std::string> program = ReadLink(LiveProcFolder(pid) + "/exe");
  return program || program.error().code == EACCES;
}

}  // namespace bg
