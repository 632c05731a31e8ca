// What the loader writes into a file, and the stubs that jump through what it wrote.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "symbolizer/elf_file.h"

namespace bg {

// By the name of its file. That of musl is its C library too.
bool IsDynamicLoader(std::string_view path);

struct Relocation {
  Address slot = 0;
  uint32_t type = 0;
  std::string_view symbol;
  // The address in this file that it refers to. For IRELATIVE, that is the resolver.
  std::optional<Address> target;
};

// Those that store an address, packed (RELR) ones included.
std::vector<Relocation> ReadRelocations(const ElfFile& file);

// The GOT slots among them, by address.
std::vector<Relocation> ReadImportSlots(const ElfFile& file);
const Relocation* FindSlot(std::span<const Relocation> slots, Address address);

struct PltStub {
  Address address = 0;
  uint64_t size = 0;
  Address slot = 0;
};

bool IsPltSection(const ElfSection& section);
// By address. The halves of stubs that only serve lazy binding are not among them.
std::vector<PltStub> FindPltStubs(const ElfFile& file, std::span<const Relocation> slots);

}  // namespace bg
