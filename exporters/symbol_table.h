// The functions that a web page names, numbered in order of first use.
#pragma once

#include <string>
#include <vector>

#include "userspace/model/catalog.h"

namespace bg {

// What a drawing's colours tell apart: "user", "kernel", "offcpu", "marker" or "gap".
std::string_view CategoryOf(const Function& function);

class SymbolTable {
 public:
  struct Entry {
    std::string name;  // Printable, and abbreviated if it is very long.
    std::string module;
    std::string source;  // "file:line", or empty.
    std::string style;   // A class of flame.css: the category, and a shade that the name picks.
  };

  // Stands for the root of a call tree.
  static constexpr uint32_t kAll = 0;

  explicit SymbolTable(const Catalog& catalog);

  uint32_t NumberOf(FunctionId function);
  const Entry& operator[](uint32_t number) const { return entries_[number]; }
  // An array of [name, module, source, style].
  std::string Json() const;

 private:
  const Catalog& catalog_;
  std::vector<uint32_t> numbers_;  // By function; kAll until it is used.
  std::vector<Entry> entries_;
};

}  // namespace bg
