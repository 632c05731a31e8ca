// The input is Go's pclntab.
#include "symbolizer/byte_reader.h"
#include "symbolizer/go_table.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::optional<bg::GoTable> table = bg::GoTable::Parse({data, size}, 0x401000);
  if (!table) return 0;
  BG_CHECK(table->size() < size);
  for (size_t i = 0; i < table->size(); ++i) {
    const bg::GoFunction function = table->At(i);
    BG_CHECK(function.name.size() <= bg::kMaxSymbolNameLength);
    for (const bg::Address address : {function.entry, function.entry + table->SizeOf(i) - 1}) {
      const std::optional<bg::GoFunction> found = table->FunctionAt(address);
      if (!found) continue;
      BG_CHECK(found->entry <= address);
      BG_CHECK(table->FileAt(*found, address).size() <= size);
      table->StackDepthAt(*found, address);
      table->LineAt(*found, address);
    }
  }
  return 0;
}
