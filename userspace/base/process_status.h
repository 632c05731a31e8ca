#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "userspace/base/result.h"

namespace bg {

// The text of /proc/PID/status.
class ProcessStatus {
 public:
  // `folder` is like "/proc/12".
  static Result<ProcessStatus> Read(const std::string& folder);
  explicit ProcessStatus(std::string text) : text_("\n" + std::move(text)) {}

  // Empty if this kernel has no such line.
  std::string_view Field(std::string_view key) const;
  // The line's last column: of NStgid the innermost id, of Uid the file system's.
  std::optional<uint32_t> Number(std::string_view key) const;

 private:
  std::string text_;
};

}  // namespace bg
