#include "symbolizer/rust_instances.h"

#include <dwarf.h>

#include <map>

#include "symbolizer/debug_info.h"
#include "symbolizer/demangle.h"
#include "symbolizer/dwarf_names.h"

namespace bg {
namespace {

constexpr size_t kHashDigitsShown = 8;

struct RustInstance {
  std::string_view symbol;
  Address address = 0;
};

}  // namespace

RustInstances::RustInstances(const Binary& binary) {
  // By what comes before the hash, and then by the hash: one instance may have several copies.
  std::unordered_map<std::string_view, std::map<std::string_view, RustInstance>> by_path;
  for (const Symbol& symbol : binary.symbols()) {
    const std::string_view hash = RustHashOf(symbol.name);
    if (hash.empty() || symbol.kind != SymbolKind::kFunction) continue;
    by_path[symbol.name.substr(0, hash.data() - symbol.name.data())].try_emplace(
        hash, RustInstance{symbol.name, symbol.address});
  }
  const DebugInfo* dwarf = QuickDebugInfo(binary);
  for (const auto& [path, instances] : by_path) {
    if (instances.size() == 1) continue;
    std::map<std::string, size_t> uses;
    for (const auto& [hash, instance] : instances) {
      std::string& name = names_by_hash_[hash] = Demangle(instance.symbol);
      if (dwarf != nullptr) {
        dwarf->VisitFunction(instance.address, [&](Dwarf_Die& function) {
          name = WithRustDetail(name, StringAttribute(function, DW_AT_name));
        });
      }
      ++uses[name];
    }
    for (const auto& [hash, instance] : instances) {
      std::string& name = names_by_hash_[hash];
      if (uses[name] > 1) name.append(" [").append(hash.substr(0, kHashDigitsShown)).append("]");
    }
  }
}

std::string RustInstances::NameOf(std::string_view symbol) const {
  const auto found = names_by_hash_.find(RustHashOf(symbol));
  return found != names_by_hash_.end() ? found->second : Demangle(symbol);
}

}  // namespace bg
