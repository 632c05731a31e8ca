// The symbolizer refuses a table that is off as a whole. This finds a single function that is.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "symbolizer/binary.h"

namespace bg {

class BoundsVerifier {
 public:
  explicit BoundsVerifier(const Binary& binary) : binary_(binary) {}

  // Nothing if evidence other than the symbol itself shows that it starts at an instruction.
  std::string_view WhyInDoubt(const Symbol& symbol);

 private:
  // Whether a call, a jump or a relocation leads to the start of the symbol at `address`.
  bool IsTarget(Address address);

  const Binary& binary_;
  std::optional<std::vector<Address>> targets_;  // Sorted. Few files need them.
};

}  // namespace bg
