// The kernel's functions, from /proc/kallsyms.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "userspace/base/result.h"
#include "userspace/base/units.h"

namespace bg {

struct KernelSymbol {
  Address address = 0;
  std::string_view name;    // As the kernel spells it, with any clone suffix.
  std::string_view module;  // "[ext4]", "[bpf]"; empty for the kernel itself.
};

class KernelSymbols {
 public:
  // Fails if the kernel hides its addresses from us.
  static Result<KernelSymbols> Load();
  static Result<KernelSymbols> Parse(std::string_view text);

  // By address, one for each.
  size_t size() const { return entries_.size(); }
  KernelSymbol At(size_t index) const;
  std::optional<KernelSymbol> Find(Address address) const;

 private:
  struct Entry {
    Address address = 0;
    uint32_t offset = 0;  // In `names_`, of the name and then the module.
    uint16_t name_size = 0;
    uint16_t module_size = 0;
  };

  std::vector<Entry> entries_;
  std::string names_;
};

// "read" for the kernel function that is the entry of that system call; otherwise empty.
std::string_view SystemCallOfKernelFunction(std::string_view name);

}  // namespace bg
