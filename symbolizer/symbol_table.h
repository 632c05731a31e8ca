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

// The symbol that covers `address` among `symbols`, which are sorted.
const Symbol* FindSymbol(std::span<const Symbol> symbols, Address address);

// The name of what the GOT slot leads to.
std::string_view SlotName(const Relocation& slot, std::span<const Symbol> symbols);

}  // namespace bg
