// The functions of a file that DWARF shows to be inlined somewhere in its code.
#pragma once

#include <elfutils/libdw.h>

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace bg {

class InlinedFunctions {
 public:
  // Walks the code of every unit.
  explicit InlinedFunctions(Dwarf* dwarf);

  // `function` is one with code of its own in `unit`.
  bool Contains(Dwarf_Die& unit, Dwarf_Die& function) const;
  // One DIE for each. The same function may have one in each unit.
  std::vector<Dwarf_Die> All() const;

 private:
  void AddUnit(Dwarf_Die& unit);
  void AddCall(Dwarf_Die& unit, Dwarf_Die& call);

  // By the place of the declaration in memory, which unlike its offset also tells the file.
  std::unordered_map<const void*, Dwarf_Die> by_declaration_;
  // A function from a header may have its own code in one unit, and be inlined in another.
  std::unordered_set<std::string> names_across_units_;
};

}  // namespace bg
