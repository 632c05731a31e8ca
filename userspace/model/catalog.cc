#include "userspace/model/catalog.h"

#include <absl/hash/hash.h>

namespace bg {
namespace {

template <typename Entry>
uint32_t InternEntry(const Entry& entry, size_t hash, std::deque<Entry>& entries,
                     std::unordered_multimap<size_t, uint32_t>& index) {
  for (auto [candidate, end] = index.equal_range(hash); candidate != end; ++candidate) {
    if (entries[candidate->second] == entry) return candidate->second;
  }
  entries.push_back(entry);
  return index.emplace(hash, entries.size() - 1)->second;
}

}  // namespace

Catalog::Catalog() { Intern(Module{}); }

ModuleId Catalog::Intern(const Module& module) {
  const size_t hash = absl::HashOf(module.name, module.path, module.build_id);
  return InternEntry(module, hash, modules_, modules_by_hash_);
}

FunctionId Catalog::Intern(const Function& function) {
  const size_t hash = absl::HashOf(function.name, function.module, function.kind, function.address,
                                   function.source_file, function.source_line);
  return InternEntry(function, hash, functions_, functions_by_hash_);
}

FunctionId Catalog::InternMarker(std::string name, FunctionKind kind) {
  return Intern(Function{.name = std::move(name), .module = kNoModule, .kind = kind});
}

std::string FrameName(const Function& function) {
  const bool in_kernel =
      function.kind == FunctionKind::kKernel || function.kind == FunctionKind::kSystemCall;
  return in_kernel ? function.name + "_[k]" : function.name;
}

}  // namespace bg
