#include "userspace/model/catalog.h"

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
  const std::hash<std::string> hash;
  return InternEntry(module, hash(module.path) ^ hash(module.build_id), modules_, modules_by_hash_);
}

FunctionId Catalog::Intern(const Function& function) {
  const size_t hash =
      std::hash<std::string>()(function.name) + function.address * 8191 + function.module;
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
