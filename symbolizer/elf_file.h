// The headers of an ELF file, and its bytes on demand. libelf reads the headers once; contents are
// then read with pread, which needs no lock and cannot fault when the file shrinks.
#pragma once

#include <elf.h>

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "symbolizer/lazy.h"
#include "userspace/base/result.h"
#include "userspace/base/unique_fd.h"
#include "userspace/base/units.h"

namespace bg {

inline constexpr uint64_t kMaxSectionSize = uint64_t{1} << 30;
inline constexpr size_t kMaxSectionCount = 1 << 16;
inline constexpr size_t kMaxBuildIdSize = 64;

struct ElfSection {
  std::string name;
  Elf64_Shdr header{};
  Lazy<std::vector<uint8_t>> content;

  bool executable() const { return header.sh_flags & SHF_EXECINSTR; }
  bool Contains(Address address) const { return address - header.sh_addr < header.sh_size; }
};

// A table of Elf64_Sym with its strings.
struct ElfSymbols {
  Bytes entries;
  Bytes names;

  size_t size() const { return entries.size() / sizeof(Elf64_Sym); }
  // All zeros past the end.
  Elf64_Sym At(size_t index) const;
  // Without its version.
  std::string_view NameOf(const Elf64_Sym& symbol) const;
};

class ElfFile {
 public:
  // `path` is for messages.
  static Result<std::unique_ptr<ElfFile>> Open(UniqueFd fd, const std::string& path);

  int fd() const { return fd_.get(); }
  const std::string& path() const { return path_; }
  const Elf64_Ehdr& header() const { return header_; }
  const std::string& build_id() const { return build_id_; }

  // A file without section headers has one section for each loaded segment.
  const std::deque<ElfSection>& sections() const { return sections_; }
  bool has_section_headers() const { return has_section_headers_; }
  // Those that are loaded, by address.
  const std::vector<const ElfSection*>& loaded_sections() const { return loaded_; }
  const ElfSection* FindSection(std::string_view name) const;
  const ElfSection* SectionAt(Address address) const;
  const Elf64_Phdr* FindSegment(uint32_t type) const;
  // Whether the file ends before one of its loaded segments does.
  bool IsCutShort() const;

  // Empty if it is damaged or larger than `limit`. The first such section gets a warning.
  Bytes Content(const ElfSection& section, uint64_t limit = kMaxSectionSize) const;
  // From `address` to the end of its section, or `limit` bytes if that is less.
  Bytes BytesAt(Address address, uint64_t limit = UINT64_MAX) const;
  // Reads a few bytes without loading their section. Says whether all were there.
  bool ReadAt(Address address, std::span<uint8_t> out) const;
  std::optional<FileOffset> OffsetOf(Address address) const;
  std::optional<Address> AddressOf(FileOffset offset) const;

  // The value of a tag in the dynamic section.
  std::optional<uint64_t> Dynamic(int64_t tag) const;
  ElfSymbols StaticSymbols() const { return SymbolSection(SHT_SYMTAB); }
  ElfSymbols DynamicSymbols() const;

 private:
  ElfFile() = default;

  Status ReadHeaders();
  void IndexSections();
  bool LiesInFile(uint64_t offset, uint64_t size) const;
  void ReadNotes(uint64_t offset, uint64_t size, uint64_t alignment);
  std::vector<uint8_t> ReadRange(uint64_t offset, uint64_t size) const;
  Result<std::vector<uint8_t>> ReadSection(const Elf64_Shdr& header, uint64_t limit) const;
  ElfSymbols SymbolSection(uint32_t type) const;
  uint64_t CountDynamicSymbols() const;

  UniqueFd fd_;
  std::string path_;
  uint64_t file_size_ = 0;
  mutable std::atomic<uint64_t> bytes_held_ = 0;
  mutable std::atomic<bool> has_warned_ = false;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> segments_;
  std::deque<ElfSection> sections_;
  std::vector<const ElfSection*> loaded_;
  bool has_section_headers_ = false;
  std::vector<uint8_t> dynamic_;
  std::string build_id_;
};

std::string ToHex(Bytes bytes);

}  // namespace bg
