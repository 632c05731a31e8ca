#include "userspace/process/memory_regions.h"

#include <sys/sysmacros.h>

#include <charconv>

#include "userspace/base/file.h"

namespace bg {
namespace {

// Also takes the character after it.
bool TakeNumber(std::string_view& text, uint64_t& number, int base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
  return error == std::errc();
}

std::optional<Region> ParseRegion(std::string_view line) {
  constexpr size_t kPermissionsSize = std::string_view("r-xp ").size();
  Region region;
  Mapping& mapping = region.mapping;
  if (!TakeNumber(line, mapping.start, 16) || !TakeNumber(line, mapping.end, 16) ||
      line.size() < kPermissionsSize) {
    return std::nullopt;
  }
  region.is_writable = line[1] == 'w';
  region.is_executable = line[2] == 'x';
  region.is_shared = line[3] == 's';
  line.remove_prefix(kPermissionsSize);
  uint64_t offset = 0;
  uint64_t major_number = 0;
  uint64_t minor_number = 0;
  if (!TakeNumber(line, offset, 16) || !TakeNumber(line, major_number, 16) ||
      !TakeNumber(line, minor_number, 16) || !TakeNumber(line, mapping.identity.inode, 10)) {
    return std::nullopt;
  }
  mapping.offset = FileOffset{offset};
  mapping.identity.device = makedev(major_number, minor_number);
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  mapping.path = WithoutDeletedMark(line);
  return region;
}

}  // namespace

std::vector<Region> ParseRegions(std::string_view maps) {
  std::vector<Region> regions;
  while (!maps.empty()) {
    const size_t end = std::min(maps.find('\n'), maps.size());
    if (auto region = ParseRegion(maps.substr(0, end))) regions.push_back(std::move(*region));
    maps.remove_prefix(std::min(end + 1, maps.size()));
  }
  return regions;
}

Result<std::vector<Region>> ReadRegions(Pid pid) {
  BG_ASSIGN(const std::string maps, ReadFile(LiveProcFolder(pid) + "/maps"));
  return ParseRegions(maps);
}

}  // namespace bg
