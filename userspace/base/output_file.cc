#include "userspace/base/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <optional>
#include <random>

#include "userspace/base/invoking_user.h"
#include "userspace/base/text.h"

namespace bg {
namespace {

constexpr const char* kChooseAnother = "choose another file with -o";

// These names are symbolic links, but to descriptors that are ours already.
std::optional<int> OwnDescriptor(std::string_view path) {
  if (path == "-" || path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    if (!path.starts_with(folder)) continue;
    int fd = 0;
    const auto [end, error] = std::from_chars(path.begin() + folder.size(), path.end(), fd);
    if (error == std::errc() && end == path.end()) return fd;
  }
  return std::nullopt;
}

Result<UniqueFd> OpenInPlace(int folder, const std::string& name, const struct stat& found,
                             const std::string& path) {
  if (S_ISLNK(found.st_mode)) {
    return Fail(path + " is a symbolic link, and output is never written through one",
                "name the file that it points to, or remove it");
  }
  if (!S_ISCHR(found.st_mode) && !S_ISFIFO(found.st_mode)) {
    return Fail(path + " is not a file", kChooseAnother);
  }
  const auto user = InvokingUser();
  const bool is_ours = found.st_uid == ::geteuid() || (user && found.st_uid == user->uid);
  if (S_ISFIFO(found.st_mode) && !is_ours) {
    return Fail(path + " is another user's pipe", kChooseAnother);
  }
  UniqueFd fd(::openat(folder, name.c_str(), O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC));
  struct stat opened {};
  if (!fd || ::fstat(fd.get(), &opened) != 0) {
    return FailSystem(errno, "cannot open " + path, kChooseAnother);
  }
  if (opened.st_dev != found.st_dev || opened.st_ino != found.st_ino) {
    return Fail(path + " was replaced while it was being opened", kChooseAnother);
  }
  return fd;
}

}  // namespace

OutputFile::OutputFile(std::string path, Kind kind, UniqueFd fd)
    : path_(std::move(path)),
      kind_(kind),
      fd_(std::move(fd)),
      output_(fd_.get(), path_ == "-" ? "standard output" : path_) {}

Result<std::unique_ptr<OutputFile>> OutputFile::Create(const std::string& path, Kind kind) {
  const auto make = [&](UniqueFd fd) {
    return std::unique_ptr<OutputFile>(new OutputFile(path, kind, std::move(fd)));
  };
  if (const auto own = OwnDescriptor(path)) {
    if (kind == Kind::kRecording && ::isatty(*own)) {
      return Fail("a recording is not text, and " + path + " is a terminal", kChooseAnother);
    }
    UniqueFd fd(::fcntl(*own, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (!fd) return FailSystem(errno, "cannot write " + path, kChooseAnother);
    return make(std::move(fd));
  }

  const std::string name(BaseName(path));
  if (name.empty()) return Fail(fmt::format("'{}' does not name a file", path), kChooseAnother);
  const std::string folder_path = path.substr(0, path.size() - name.size()) + ".";
  UniqueFd folder(::open(folder_path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return FailSystem(errno, "cannot create " + path, kChooseAnother);
  struct stat found {};
  const bool exists = ::fstatat(folder.get(), name.c_str(), &found, AT_SYMLINK_NOFOLLOW) == 0;
  if (!exists && errno != ENOENT) return FailSystem(errno, "cannot create " + path, kChooseAnother);
  if (exists && !S_ISREG(found.st_mode)) {
    return OpenInPlace(folder.get(), name, found, path).map(make);
  }

  const std::string draft_name = fmt::format(".{:.200}.{:08x}", name, std::random_device()());
  const mode_t mode = kind == Kind::kRecording ? 0600 : 0666;
  // With no name, nothing is left behind if we are killed. It takes /proc to give it one.
  UniqueFd fd(::openat(folder.get(), ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, mode));
  const bool is_nameless = fd && ::access("/proc/self/fd", F_OK) == 0;
  if (!is_nameless) {
    fd.Reset(
        ::openat(folder.get(), draft_name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  }
  if (!fd) return FailSystem(errno, "cannot create " + path, kChooseAnother);
  if (const auto user = InvokingUser()) {
    // Some file systems have no owners, and the file is still worth having there.
    [[maybe_unused]] const int refused = ::fchown(fd.get(), user->uid, user->gid);
  }
  auto file = make(std::move(fd));
  file->folder_ = std::move(folder);
  file->name_ = name;
  file->draft_name_ = draft_name;
  file->is_nameless_ = is_nameless;
  return file;
}

OutputFile::~OutputFile() {
  if (!draft_name_.empty() && !is_nameless_) ::unlinkat(folder_.get(), draft_name_.c_str(), 0);
}

Status OutputFile::Publish() {
  BG_TRY(output_.Flush());
  if (draft_name_.empty()) return {};
  const int folder = folder_.get();
  if (is_nameless_ && ::linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", fd_.get()).c_str(), folder,
                               draft_name_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return FailSystem(errno, "cannot create " + path_, kChooseAnother);
  }
  is_nameless_ = false;
  if (kind_ == Kind::kRecording &&
      ::renameat(folder, name_.c_str(), folder, (name_ + ".old").c_str()) != 0 && errno != ENOENT) {
    return FailSystem(errno, fmt::format("cannot keep the earlier {0} as {0}.old", path_),
                      kChooseAnother);
  }
  if (::renameat(folder, draft_name_.c_str(), folder, name_.c_str()) != 0) {
    return FailSystem(errno, "cannot create " + path_, kChooseAnother);
  }
  draft_name_.clear();
  return {};
}

}  // namespace bg
