#include "symbolizer/inlined_functions.h"

#include <dwarf.h>

#include "symbolizer/dwarf_names.h"

namespace bg {
namespace {

// Linkers give code that they dropped the address 0 or 1.
bool HasLiveCode(Dwarf_Die& function) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  return dwarf_ranges(&function, 0, &base, &start, &end) > 0 && start > 1 && start < end;
}

// GCC splits a function in two, and may then inline the second part back into the first. It
// describes that as a call at the very place where the function is declared.
bool IsRejoinedPart(Dwarf_Die& call) {
  const auto line = NumberAttribute(call, DW_AT_call_line);
  return line && line == NumberAttribute(call, DW_AT_decl_line) &&
         NumberAttribute(call, DW_AT_call_column) == NumberAttribute(call, DW_AT_decl_column);
}

// Empty if only its own unit knows the function.
std::string NameAcrossUnits(Dwarf_Die& unit, Dwarf_Die& function) {
  std::string name = StringAttribute(function, DW_AT_linkage_name);
  const int language = dwarf_srclang(&unit);
  const bool is_c = language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
                    language == DW_LANG_C11;
  if (!name.empty() || !is_c) return name;
  return StringAttribute(function, DW_AT_name) + ":" +
         std::to_string(NumberAttribute(function, DW_AT_decl_line).value_or(0));
}

}  // namespace

InlinedFunctions::InlinedFunctions(Dwarf* dwarf) {
  Dwarf_Die die;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &die, nullptr) == 0;) {
    if (die.addr) AddUnit(die);
  }
}

// A function's code may be described inside a namespace, a class or another function.
void InlinedFunctions::AddUnit(Dwarf_Die& unit) {
  struct Level {
    Dwarf_Die die{};
    bool is_in_code = false;
  };
  std::vector<Level> path(1);
  if (dwarf_child(&unit, &path[0].die) != 0) return;
  while (!path.empty()) {
    Level& level = path.back();
    Level inner;
    const int tag = dwarf_tag(&level.die);
    if (tag == DW_TAG_inlined_subroutine && level.is_in_code) AddCall(unit, level.die);
    if (path.size() < kMaxDieDepth && dwarf_child(&level.die, &inner.die) == 0) {
      inner.is_in_code = tag == DW_TAG_subprogram ? HasLiveCode(level.die) : level.is_in_code;
      path.push_back(inner);
      continue;
    }
    while (!path.empty() && dwarf_siblingof(&path.back().die, &path.back().die) != 0)
      path.pop_back();
  }
}

void InlinedFunctions::AddCall(Dwarf_Die& unit, Dwarf_Die& call) {
  const void* declaration = DeclarationOf(call).addr;
  if (by_declaration_.contains(declaration) || IsRejoinedPart(call)) return;
  by_declaration_.emplace(declaration, call);
  if (std::string name = NameAcrossUnits(unit, call); !name.empty())
    names_across_units_.insert(std::move(name));
}

bool InlinedFunctions::Contains(Dwarf_Die& unit, Dwarf_Die& function) const {
  return by_declaration_.contains(DeclarationOf(function).addr) ||
         names_across_units_.contains(NameAcrossUnits(unit, function));
}

std::vector<Dwarf_Die> InlinedFunctions::All() const {
  std::vector<Dwarf_Die> all;
  all.reserve(by_declaration_.size());
  for (const auto& [declaration, die] : by_declaration_) all.push_back(die);
  return all;
}

}  // namespace bg
