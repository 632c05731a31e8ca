// Where a process has the code of its files, and whether that is simply what the files hold.
//
// The kernel writes a breakpoint wherever a file's offset is mapped, without a look at what is
// there, and later "restores" the file's byte. It silently leaves out mappings that are writable,
// shared or of no file.
#pragma once

#include <map>
#include <set>

#include "userspace/process/memory_regions.h"

namespace bg {

// Whole pages of a file's code, at their addresses in a process.
struct CodeExtent {
  Address start = 0;
  Address end = 0;
  FileOffset offset{};

  FileOffset OffsetAt(Address address) const {
    return FileOffset{static_cast<uint64_t>(offset) + address - start};
  }
  bool operator==(const CodeExtent&) const = default;
};

enum class CodeState : uint8_t {
  kIntact,
  kWritable,
  kShared,
  kReplaced,  // Some of it is not mapped from the file.
  kPatched,
  kUnreadable,
};

// Completes "its code ...".
std::string_view Describe(CodeState state);

// How `regions`, which are all of one file, map the part of it from `begin` to `end`.
CodeState StateOfMapping(std::span<const Region> regions, FileOffset begin, FileOffset end);

class CodeLayout {
 public:
  // A copy that has taken the place of a file's code, described as the mapping that it stands for.
  struct Copy {
    Mapping mapping;
    std::shared_ptr<const Binary> binary;
  };

  static Result<CodeLayout> Read(Pid pid, BinaryCache& binaries);

  std::span<const Copy> copies() const { return copies_; }
  // Those of copies too.
  std::vector<CodeExtent> ExtentsOf(const Binary& binary) const;
  // Of the file's mappings that follow the extent: its constants and its data.
  Address EndOfImage(const Binary& binary, const CodeExtent& extent) const;
  // `ignores_breakpoints` takes any for a uprobe's, which does no harm.
  CodeState StateOf(const Binary& binary, bool ignores_breakpoints) const;

 private:
  std::vector<Region> RegionsOf(const Binary& binary) const;
  void FindCopies(BinaryCache& binaries);
  void AddIfCopy(const Region& region, const Region& neighbour, BinaryCache& binaries);

  Pid pid_ = 0;
  std::vector<Region> regions_;
  std::vector<Copy> copies_;
  // What the regions list for each binary's serial, which on some file systems is not its own.
  std::map<uint64_t, std::set<FileIdentity>> identities_;
};

// Whether the file still holds the code that was read from it.
bool HasCodeAsRead(const Binary& binary);

}  // namespace bg
