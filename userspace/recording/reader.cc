#include "userspace/recording/reader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <new>

#include "userspace/base/unique_fd.h"
#include "userspace/recording/block.h"
#include "userspace/recording/block_decoder.h"

namespace bg {
namespace {

constexpr size_t kMostPreviewedOfPipe = 256 << 20;

Status DeliverBlocks(recording::BlockScanner& scanner, recording::BlockDecoder& decoder,
                     const std::function<bool()>& go_on) {
  std::optional<uint32_t> last_sequence;
  while (!decoder.has_outcome()) {
    const uint64_t start = scanner.position();
    const uint64_t damaged_before = scanner.damaged_bytes();
    BG_ASSIGN(const std::optional<recording::Block> block, scanner.Next());
    if (!scanner.saw_magic()) {
      return Fail(scanner.position() == 0 ? "it is empty" : "it is not a bpftrace-graph recording",
                  "make one with `bpftrace-graph record`");
    }
    const uint64_t damaged = scanner.damaged_bytes() - damaged_before;
    if (damaged > 0) decoder.NoteDamage(fmt::format("{} at byte {}", FormatSize(damaged), start));
    if (!block) break;
    if (last_sequence && block->sequence <= *last_sequence) {
      decoder.NoteDamage(fmt::format("a block out of order at byte {}", start));
      continue;
    }
    if (last_sequence && block->sequence != *last_sequence + 1 && damaged == 0) {
      decoder.NoteDamage(fmt::format("blocks missing at byte {}", start));
    }
    last_sequence = block->sequence;
    if (block->kind == recording::kEventsBlock && !decoder.Deliver(block->payload)) {
      if (const std::optional<std::string>& limit = decoder.passed_limit()) {
        return Fail("it has more than " + *limit,
                    "docs/recording-format.md gives the limits; record with narrower filters");
      }
      decoder.NoteDamage(fmt::format("a malformed block at byte {}", start));
    }
    if (block->version == 1) decoder.EndAtLatestEvent();
    if (!go_on()) break;
  }
  return {};
}

Status ReadSource(recording::BlockScanner::Source source, uint64_t size, Catalog& catalog,
                  EventSink& sink, const ReadProgress& progress) try {
  recording::BlockScanner scanner(std::move(source));
  recording::BlockDecoder decoder(catalog, sink);
  Status status = DeliverBlocks(scanner, decoder,
                                [&] { return !progress || progress(scanner.position(), size); });
  if (status || decoder.has_begun()) decoder.Finish();
  return status;
} catch (const std::bad_alloc&) {
  return FailSystem(ENOMEM, "it does not fit in memory",
                    "allow more memory, or read less of it with -F, -D or -r");
}

// Whatever is wrong with the recording is left for the reading that follows to find.
void PreviewNames(recording::BlockScanner::Source source, const NamePreview& preview) try {
  recording::BlockScanner scanner(std::move(source));
  Catalog catalog;
  EventSink nowhere;
  recording::BlockDecoder decoder(catalog, nowhere);
  for (FunctionId next = 0; !decoder.passed_limit();) {
    const std::optional<recording::Block> block = scanner.Next().value_or(std::nullopt);
    if (!block) return;
    if (block->kind == recording::kEventsBlock) decoder.TakeNames(block->payload);
    for (; next < catalog.function_count(); ++next) {
      if (!preview(catalog.function(next), catalog)) return;
    }
  }
} catch (const std::bad_alloc&) {
  return;
}

recording::BlockScanner::Source FileSource(int fd) {
  return [fd](char* buffer, size_t size) -> Result<size_t> {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, buffer, size));
    if (count < 0) return FailSystem(errno, "reading failed");
    return count;
  };
}

// Returns a source that starts from the beginning again. What was read of a pipe is kept for that.
recording::BlockScanner::Source AfterPreview(int fd, const NamePreview& preview) {
  recording::BlockScanner::Source file = FileSource(fd);
  if (const off_t start = ::lseek(fd, 0, SEEK_CUR); start >= 0) {
    PreviewNames(file, preview);
    ::lseek(fd, start, SEEK_SET);
    return file;
  }
  const auto kept = std::make_shared<std::string>();
  PreviewNames(
      [&](char* buffer, size_t size) -> Result<size_t> {
        if (kept->size() >= kMostPreviewedOfPipe) return 0;
        // First, so that no byte is read and then lost for want of memory.
        kept->reserve(kept->size() + size);
        BG_ASSIGN(const size_t count, file(buffer, size));
        kept->append(buffer, count);
        return count;
      },
      preview);
  return [kept, again = recording::MemorySource(*kept), file](char* buffer, size_t size) mutable {
    const Result<size_t> count = again(buffer, size);
    return count.value_or(0) > 0 ? count : file(buffer, size);
  };
}

}  // namespace

void PreviewRecording(const std::string& path, const NamePreview& preview) {
  struct stat file {};
  if (!preview || path == "-" || ::stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return;
  if (const UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC)); fd)
    PreviewNames(FileSource(fd.get()), preview);
}

Status ReadRecording(const std::string& path, Catalog& catalog, EventSink& sink,
                     const ReadProgress& progress, const NamePreview& preview) {
  const UniqueFd fd(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat file {};
  if (!fd || ::fstat(fd.get(), &file) != 0) {
    const int error = errno;
    return FailSystem(error, "cannot open " + path,
                      error == EACCES
                          ? "only its owner can read a recording; change its owner, or use sudo"
                          : "make a recording with `bpftrace-graph record`, or name one with -i");
  }
  if (S_ISDIR(file.st_mode)) {
    return Fail(path + " is a folder", "a recording is one file; name it with -i");
  }
  const auto source = preview ? AfterPreview(fd.get(), preview) : FileSource(fd.get());
  const Status status = ReadSource(source, file.st_size, catalog, sink, progress);
  if (!status) return WithContext("cannot read " + path, status.error());
  return {};
}

Status DecodeRecording(std::string_view bytes, Catalog& catalog, EventSink& sink) {
  return ReadSource(recording::MemorySource(bytes), bytes.size(), catalog, sink, {});
}

}  // namespace bg
