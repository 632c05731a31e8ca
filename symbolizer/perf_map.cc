#include "symbolizer/perf_map.h"

#include <cerrno>
#include <charconv>
#include <optional>
#include <vector>

#include "symbolizer/address_space.h"
#include "symbolizer/byte_reader.h"
#include "symbolizer/target_files.h"
#include "userspace/base/log.h"
#include "userspace/base/process_status.h"

namespace bg {
namespace {

std::optional<uint64_t> TakeHexField(std::string_view& line) {
  if (line.starts_with("0x") || line.starts_with("0X")) line.remove_prefix(2);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(line.begin(), line.end(), number, 16);
  if (error != std::errc() || end == line.end() || (*end != ' ' && *end != '\t')) return {};
  line.remove_prefix(std::min(line.find_first_not_of(" \t", end - line.begin()), line.size()));
  return number;
}

}  // namespace

PerfMap::PerfMap(Pid pid) {
  const std::string folder = LiveProcFolder(pid);
  const Result<ProcessStatus> status = ProcessStatus::Read(folder);
  const std::optional<uint32_t> owner = status ? status->Number("Uid") : std::nullopt;
  if (!owner) return;
  root_ = OpenRootFolder(folder + "/root");
  path_ = "/tmp/perf-" + std::to_string(status->Number("NStgid").value_or(pid)) + ".map";
  owner_ = *owner;
}

void PerfMap::Update() {
  if (!file_ && root_) {
    Result<UniqueFd> fd =
        OpenInsideRoot(root_, path_, Symlinks::kRefuse,
                       [&](const struct stat& status) { return status.st_uid == owner_; });
    if (!fd && fd.error().code != ENOENT && !std::exchange(was_refused_, true)) {
      LogDetail("ignoring " + path_ + ": it is not a regular file of the process's user");
    }
    if (!fd) return;
    file_ = std::move(*fd);
    root_.Reset();
  }
  if (!file_) return;
  const uint64_t whole_size = StatusOf(file_.get()).st_size;
  if (whole_size > kMaxPerfMapSize) WarnOfLimit(FormatSize(kMaxPerfMapSize));
  const uint64_t size = std::min(whole_size, kMaxPerfMapSize);
  if (size < bytes_read_) {  // It was written afresh.
    bytes_read_ = 0;
    entries_.clear();
    unfinished_line_.clear();
  }
  std::vector<uint8_t> buffer;
  while (bytes_read_ < size) {
    buffer.resize(std::min<uint64_t>(size - bytes_read_, 1 << 20));
    const size_t count = ReadFileAt(file_.get(), bytes_read_, buffer);
    if (count == 0) return;
    bytes_read_ += count;
    Append({reinterpret_cast<const char*>(buffer.data()), count});
  }
}

void PerfMap::Append(std::string_view text) {
  while (!text.empty()) {
    const size_t end = text.find('\n');
    unfinished_line_ +=
        text.substr(0, std::min(end, kMaxSymbolNameLength - unfinished_line_.size()));
    if (end == std::string_view::npos) return;
    AddLine(unfinished_line_);
    unfinished_line_.clear();
    text.remove_prefix(end + 1);
  }
}

void PerfMap::AddLine(std::string_view line) {
  // A byte order mark and padding are not part of a field.
  if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
  line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  const std::optional<uint64_t> start = TakeHexField(line);
  const std::optional<uint64_t> size = TakeHexField(line);
  if (!start || !size || *start + *size <= *start || line.empty()) return;
  // Code that a new line overlaps has been freed.
  auto first = entries_.lower_bound(*start);
  if (first != entries_.begin() && std::prev(first)->second.end > *start) --first;
  entries_.erase(first, entries_.lower_bound(*start + *size));
  if (entries_.size() < kMaxPerfMapEntries) {
    entries_[*start] = {*start + *size, std::string(line)};
  } else {
    WarnOfLimit(CountOf(kMaxPerfMapEntries, "range"));
  }
}

void PerfMap::WarnOfLimit(const std::string& limit) {
  if (std::exchange(has_warned_, true)) return;
  LogWarning("ignoring all but the first " + limit + " of " + path_);
}

std::string_view PerfMap::NameAt(Address address) const {
  const auto after = entries_.upper_bound(address);
  if (after == entries_.begin() || address >= std::prev(after)->second.end) return {};
  return std::prev(after)->second.name;
}

}  // namespace bg
