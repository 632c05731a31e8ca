#pragma once

#include <fmt/core.h>

#include <iterator>
#include <string>
#include <string_view>

#include "userspace/base/result.h"

namespace bg {

// Buffered bytes on their way to a descriptor, or kept in memory. The first failed write is
// remembered, later ones are dropped, and Flush reports it.
class Output {
 public:
  // Keeps everything, for text().
  Output() = default;
  // Writes to `fd`, which it does not own. `name` is for error messages.
  Output(int fd, std::string name) : fd_(fd), name_(std::move(name)) {}

  void Write(std::string_view bytes) {
    buffer_ += bytes;
    FlushIfFull();
  }
  template <typename... Arguments>
  void Print(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    PrintErased(format, fmt::make_format_args(arguments...));
  }
  [[nodiscard]] Status Flush();

  bool failed() const { return error_ != 0; }
  bool is_terminal() const;
  bool wants_colour() const;
  const std::string& text() const { return buffer_; }

 private:
  static constexpr size_t kBufferSize = 64 << 10;

  void PrintErased(fmt::string_view format, fmt::format_args arguments);
  void FlushIfFull() {
    if (buffer_.size() >= kBufferSize) WriteBuffer();
  }
  void WriteBuffer();

  int fd_ = -1;
  int error_ = 0;
  std::string name_;
  std::string buffer_;
};

}  // namespace bg
