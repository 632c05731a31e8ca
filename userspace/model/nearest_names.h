// What a user may have meant by a pattern that matches nothing.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace bg {

class NearestNames {
 public:
  explicit NearestNames(std::string_view pattern);

  void Add(std::string_view name);

  // "; the nearest names are a, b and c", printable. Empty if none is near.
  std::string Clause() const;
  // Whether a name is no more than a slip of the fingers away.
  bool has_slip() const;

 private:
  std::string wanted_;                                // In lower case, and without anchors.
  std::set<std::pair<size_t, std::string>> nearest_;  // Each after its distance.
};

}  // namespace bg
