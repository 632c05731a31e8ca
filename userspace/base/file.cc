#include "userspace/base/file.h"

#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <memory>

#include "userspace/base/unique_fd.h"

namespace bg {

Result<std::string> ReadFile(const std::string& path, size_t limit) {
  const UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return FailSystem(errno, "cannot open " + path);
  std::string content;
  std::array<char, 16 << 10> buffer;
  while (content.size() <= limit) {
    const ssize_t count = ::read(fd.get(), buffer.data(), buffer.size());
    if (count == 0) return content;
    if (count > 0) content.append(buffer.data(), count);
    if (count < 0 && errno != EINTR) return FailSystem(errno, "cannot read " + path);
  }
  return Fail(path + " is larger than " + FormatSize(limit));
}

Result<std::string> ReadLink(const std::string& path) {
  std::array<char, PATH_MAX> buffer;
  const ssize_t length = ::readlink(path.c_str(), buffer.data(), buffer.size());
  if (length < 0) return FailSystem(errno, "cannot read " + path);
  return std::string(buffer.data(), length);
}

std::vector<Pid> NumberedEntries(const std::string& folder) {
  std::vector<Pid> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(::opendir(folder.c_str()), ::closedir);
  if (!directory) return numbers;
  while (const dirent* entry = ::readdir(directory.get())) {
    const std::string_view name = entry->d_name;
    Pid number = 0;
    if (std::from_chars(name.begin(), name.end(), number).ptr == name.end()) {
      numbers.push_back(number);
    }
  }
  return numbers;
}

}  // namespace bg
