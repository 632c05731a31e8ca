// What follows -A and -R, in uftrace's syntax. docs/arguments.md has the grammar.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "userspace/base/result.h"
#include "userspace/plan/values/calling_convention.h"

namespace bg {

struct AskedValue {
  enum class Kind : uint8_t { kInteger, kFloat, kResult };

  Kind kind = Kind::kInteger;
  uint32_t index = 0;  // Among the arguments of its kind, from 0.
  ValueFormat format = ValueFormat::kPlain;
  uint8_t bits = 64;
  std::optional<WordPlace> place;  // If it was given after a %.

  ValueSpec Resolve(Convention convention) const;
};

struct AskedFunction {
  std::string name;
  std::string module;              // May be empty.
  std::vector<AskedValue> values;  // If empty, those of its prototype.
};

Result<std::vector<AskedFunction>> ParseValueSyntax(std::string_view text, bool of_results);

}  // namespace bg
