// Names for the functions that DWARF describes, as Demangle would give them for a symbol.
#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <string>

namespace bg {

// DIEs that lie deeper than this, or behind more references, are not followed.
inline constexpr size_t kMaxDieDepth = 256;

// `text` may be null, and is cut to the longest name that we keep.
std::string BoundedText(const char* text);
// These two also look in the DIEs that `die` is an instance or the definition of.
std::string StringAttribute(Dwarf_Die& die, unsigned name);
std::optional<Dwarf_Word> NumberAttribute(Dwarf_Die& die, unsigned name);

// The DIE at the end of those references: the one that lies in the function's scope.
Dwarf_Die DeclarationOf(Dwarf_Die die);

// With its namespaces and classes. This may search much of the unit, so keep the result.
std::string ScopedNameOf(Dwarf_Die& function);

}  // namespace bg
