// Merges all that names or bounds a file's code into one list.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "symbolizer/binary.h"
#include "symbolizer/dynamic_linking.h"
#include "symbolizer/eh_frame.h"
#include "symbolizer/go_table.h"

namespace bg {

// Entries of one symbol table past this many are not read.
inline constexpr size_t kMaxSymbolCount = 8 << 20;

// All of these must outlive the table.
struct SymbolSources {
  const ElfFile& file;
  ElfSymbols full;  // The file's .symtab, or a debug file's.
  ElfSymbols dynamic;
  const EhFrame& eh_frame;
  const GoTable* go;
  std::span<const Relocation> import_slots;
};

struct MergedSymbols {
  std::vector<Symbol> symbols;
  std::vector<Address> labels_in_code;
  std::vector<PltStub> stubs;
  std::deque<std::string> stub_names;
  bool has_local_names = false;
};

MergedSymbols BuildSymbolTable(const SymbolSources& sources);

// How many bytes of ordinary code there are from `address` to the end of its section.
uint64_t RoomForCodeAt(const ElfFile& file, Address address);

// Whether `address`, in a Go program, is not in its C code. `go` may be null.
bool IsGoCode(const GoTable* go, const EhFrame& eh_frame, Address address);

// The symbol that covers `address` among `symbols`, which are sorted.
const Symbol* FindSymbol(std::span<const Symbol> symbols, Address address);

// The name of what the GOT slot leads to.
std::string_view SlotName(const Relocation& slot, std::span<const Symbol> symbols);

}  // namespace bg
