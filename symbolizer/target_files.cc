#include "symbolizer/target_files.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>

namespace bg {
namespace {

// An O_PATH descriptor pins the file without opening it, so its type cannot change in between.
Result<UniqueFd> ReopenIfRegular(const UniqueFd& handle, const std::string& path) {
  if (!handle) return FailSystem(errno, "cannot open " + path);
  if (!S_ISREG(StatusOf(handle.get()).st_mode)) return Fail(path + " is not a regular file");
  const std::string link = "/proc/self/fd/" + std::to_string(handle.get());
  // O_NONBLOCK keeps the owner of a lease from holding us up.
  UniqueFd fd(::open(link.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd) return FailSystem(errno, "cannot open " + path);
  return fd;
}

}  // namespace

Result<UniqueFd> OpenRegularFile(const std::string& path) {
  return ReopenIfRegular(UniqueFd(::open(path.c_str(), O_PATH | O_CLOEXEC)), path);
}

UniqueFd OpenRootFolder(const std::string& path) {
  return UniqueFd(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

Result<UniqueFd> OpenInsideRoot(const UniqueFd& root, const std::string& path, Symlinks symlinks,
                                const std::function<bool(const struct stat&)>& allow) {
  open_how how{};
  how.flags = O_PATH | O_CLOEXEC;
  how.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS;
  if (symlinks == Symlinks::kRefuse) how.resolve |= RESOLVE_NO_SYMLINKS;
  const UniqueFd handle(::syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how));
  if (handle && allow && !allow(StatusOf(handle.get()))) {
    return FailSystem(EACCES, "will not read " + path + " for a target");
  }
  return ReopenIfRegular(handle, path);
}

struct stat StatusOf(int fd) {
  struct stat status {};
  ::fstat(fd, &status);
  return status;
}

size_t ReadFileAt(int fd, uint64_t offset, std::span<uint8_t> out) {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t count = ::pread(fd, out.data() + done, out.size() - done, offset + done);
    if (count > 0) {
      done += count;
    } else if (count == 0 || errno != EINTR) {
      break;
    }
  }
  return done;
}

Result<UniqueFd> MakeMemoryFile(Bytes bytes) {
  UniqueFd fd(::memfd_create("bpftrace-graph", MFD_CLOEXEC));
  if (!fd || ::write(fd.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    return FailSystem(errno, "cannot make a file in memory");
  }
  return fd;
}

}  // namespace bg
