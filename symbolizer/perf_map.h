// /tmp/perf-PID.map, in which a JIT compiler lists its code: "START SIZE name" on each line, the
// numbers in hexadecimal.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>

#include "userspace/base/unique_fd.h"
#include "userspace/base/units.h"

namespace bg {

// What lies past this much of a file is not read.
inline constexpr uint64_t kMaxPerfMapSize = 256 << 20;
// While this many ranges are known, further ones get no name.
inline constexpr size_t kMaxPerfMapEntries = 1 << 20;

class PerfMap {
 public:
  // An empty map, with no file behind it.
  PerfMap() = default;
  // The file need not exist yet, and the process need not live on. It is looked for in the
  // process's root, under the pid that the process knows itself by, and must belong to its user.
  explicit PerfMap(Pid pid);

  // Reads what was added to the file since the last time.
  void Update();
  // Takes the next piece of the text, which may end inside a line. Later lines win.
  void Append(std::string_view text);

  // Empty if no line covers it. Valid until the next change.
  std::string_view NameAt(Address address) const;

 private:
  struct Entry {
    Address end = 0;
    std::string name;
  };

  void AddLine(std::string_view line);
  void WarnOfLimit(const std::string& limit);

  UniqueFd root_;
  std::string path_;
  uid_t owner_ = 0;
  UniqueFd file_;
  uint64_t bytes_read_ = 0;
  std::string unfinished_line_;
  std::map<Address, Entry> entries_;
  bool was_refused_ = false;
  bool has_warned_ = false;
};

}  // namespace bg
