// A file that root writes where other users may have been first.
//
// The bytes go to a new file beside the one that was named, which takes the name only when it is
// published. So nothing is written through a symbolic or a hard link, and a run that fails before
// then leaves the folder as it was. Under sudo the file belongs to the invoking user.
#pragma once

#include <memory>
#include <string>

#include "userspace/base/output.h"
#include "userspace/base/unique_fd.h"

namespace bg {

class OutputFile {
 public:
  enum class Kind : uint8_t {
    kRecording,  // Mode 0600. An earlier file of that name is kept as NAME.old.
    kExport,     // Mode 0666 less the umask. An earlier file is replaced.
  };

  // "-" is standard output. That, /dev/fd/N, a device and a named pipe are written in place.
  static Result<std::unique_ptr<OutputFile>> Create(const std::string& path, Kind kind);
  // Removes the file unless it was published.
  ~OutputFile();

  Output& output() { return output_; }
  const std::string& path() const { return path_; }

  // Flushes, and gives the file its name if it does not have it yet. Writing may go on, and what
  // is flushed afterwards outlives a SIGKILL.
  [[nodiscard]] Status Publish();

 private:
  OutputFile(std::string path, Kind kind, UniqueFd fd);

  std::string path_;
  Kind kind_;
  UniqueFd fd_;
  Output output_;
  UniqueFd folder_;  // Unset if the file is written in place.
  std::string name_;
  std::string draft_name_;    // Empty once published.
  bool is_nameless_ = false;  // It does not have its draft name yet.
};

}  // namespace bg
