// Gives system calls and page faults their functions.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "userspace/model/catalog.h"

namespace bg {

struct NamedNumber {
  int64_t number;
  std::string_view name;
};

// Empty if the number is not among them.
std::string_view NameAmong(std::span<const NamedNumber> names, int64_t number);

class KernelCallNames {
 public:
  explicit KernelCallNames(Catalog& catalog) : catalog_(catalog) {}

  // `number` has BG_COMPAT_CALL added for a 32-bit call.
  FunctionId SystemCall(uint32_t number);
  FunctionId PageFault();
  FunctionId Intern(std::string name, FunctionKind kind, std::string_view module = {});

 private:
  Catalog& catalog_;
  std::unordered_map<uint32_t, FunctionId> system_calls_;
  std::optional<FunctionId> page_fault_;
};

}  // namespace bg
