#include "userspace/base/output.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "userspace/base/log.h"

namespace bg {

Status Output::Flush() {
  WriteBuffer();
  if (error_ == 0) return {};
  const bool is_full = error_ == ENOSPC || error_ == EDQUOT || error_ == EFBIG;
  return FailSystem(error_, "cannot write " + name_,
                    is_full ? "free some space, or write to another file system" : "");
}

bool Output::is_terminal() const { return fd_ >= 0 && ::isatty(fd_) != 0; }

bool Output::wants_colour() const { return fd_ >= 0 && WantsColour(fd_); }

void Output::PrintErased(fmt::string_view format, fmt::format_args arguments) {
  fmt::vformat_to(std::back_inserter(buffer_), format, arguments);
  FlushIfFull();
}

void Output::WriteBuffer() {
  if (fd_ < 0) return;
  for (std::string_view rest = buffer_; !rest.empty() && error_ == 0;) {
    const ssize_t written = ::write(fd_, rest.data(), rest.size());
    if (written >= 0) {
      rest.remove_prefix(written);
    } else if (errno == EAGAIN) {
      // A launched command shares our streams, and may have made them non-blocking.
      pollfd writable{.fd = fd_, .events = POLLOUT};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      error_ = errno;
    }
  }
  buffer_.clear();
}

}  // namespace bg
