#include "symbolizer/shadow_stack_marks.h"

#include <algorithm>

#include "symbolizer/byte_reader.h"

namespace bg {
namespace {

constexpr uint64_t kLargestPropertyNote = 4096;

// Properties, and the notes around them, are aligned to 8 bytes.
Bytes TakeAligned(ByteReader& reader, uint64_t size) {
  const Bytes taken = reader.Take(size);
  reader.Take(std::min(-reader.position() & 7, reader.remaining()));
  return taken;
}

bool HasShadowStackProperty(Bytes properties) {
  for (ByteReader reader(properties); !reader.at_end();) {
    const auto [type, size] = reader.Read<std::array<uint32_t, 2>>();
    const auto value = ByteReader(TakeAligned(reader, size)).Read<uint32_t>();
    if (type == GNU_PROPERTY_X86_FEATURE_1_AND) return value & GNU_PROPERTY_X86_FEATURE_1_SHSTK;
  }
  return false;
}

}  // namespace

bool AsksForShadowStack(const ElfFile& file) {
  Bytes notes;
  if (const Elf64_Phdr* segment = file.FindSegment(PT_GNU_PROPERTY)) {
    notes = file.BytesAt(segment->p_vaddr, std::min(segment->p_filesz, kLargestPropertyNote));
  } else if (const ElfSection* section = file.FindSection(".note.gnu.property")) {
    notes = file.Content(*section, kLargestPropertyNote);
  }
  for (ByteReader reader(notes); !reader.at_end();) {
    const auto note = reader.Read<Elf64_Nhdr>();
    TakeAligned(reader, note.n_namesz);
    const Bytes value = TakeAligned(reader, note.n_descsz);
    if (note.n_type == NT_GNU_PROPERTY_TYPE_0 && HasShadowStackProperty(value)) return true;
  }
  return false;
}

bool EnablesShadowStack(const ElfFile& file) {
  constexpr std::string_view kEnable("\x01\x50\0\0", 4);
  constexpr std::string_view kArchPrctl("\x9e\0\0\0", 4);
  constexpr size_t kReach = 64;
  return std::ranges::any_of(file.loaded_sections(), [&](const ElfSection* section) {
    const Bytes bytes = section->executable() ? file.Content(*section) : Bytes();
    const std::string_view code(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    for (size_t at = code.find(kEnable); at != code.npos; at = code.find(kEnable, at + 1)) {
      const std::string_view around = code.substr(at - std::min(at, kReach), 2 * kReach);
      if (around.find(kArchPrctl) != around.npos) return true;
    }
    return false;
  });
}

}  // namespace bg
