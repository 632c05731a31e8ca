#include "userspace/base/process_status.h"

#include <charconv>

#include "userspace/base/file.h"

namespace bg {

Result<ProcessStatus> ProcessStatus::Read(const std::string& folder) {
  BG_ASSIGN(std::string text, ReadFile(folder + "/status"));
  return ProcessStatus(std::move(text));
}

// The kernel escapes a newline in a process's name, so no name can pass for a line.
std::string_view ProcessStatus::Field(std::string_view key) const {
  const std::string label = "\n" + std::string(key) + ":\t";
  const size_t start = text_.find(label);
  if (start == std::string::npos) return {};
  const std::string_view rest = std::string_view(text_).substr(start + label.size());
  return rest.substr(0, rest.find('\n'));
}

std::optional<uint32_t> ProcessStatus::Number(std::string_view key) const {
  std::string_view column = Field(key);
  column.remove_prefix(column.rfind('\t') + 1);
  uint32_t number = 0;
  if (std::from_chars(column.begin(), column.end(), number).ec != std::errc()) return std::nullopt;
  return number;
}

}  // namespace bg
