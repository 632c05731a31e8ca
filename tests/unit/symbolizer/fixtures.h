// Builds the programs of tests/programs/symbols in a folder that lasts for one test.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "symbolizer/binary.h"
#include "userspace/base/file.h"

namespace bg {

class WithFixtures : public testing::Test {
 protected:
  WithFixtures() : folder_(testing::TempDir() + "symbolizer-XXXXXX") {
    BG_CHECK(::mkdtemp(folder_.data()));
  }
  ~WithFixtures() override { std::filesystem::remove_all(folder_); }

  std::string PathOf(const std::string& name) const { return folder_ + "/" + name; }

  // In the folder, with $SOURCES naming the programs' own.
  void Shell(const std::string& command) const {
    const std::string line =
        "set -e; SOURCES=$PWD/tests/programs/symbols; cd " + folder_ + "; " + command;
    ASSERT_EQ(std::system(line.c_str()), 0) << command;
  }

  void Write(const std::string& name, std::string_view content) const {
    std::ofstream(PathOf(name), std::ios::binary) << content;
  }

  std::shared_ptr<const Binary> Load(const std::string& name,
                                     const SymbolOptions& options = {}) const {
    Result<std::shared_ptr<const Binary>> binary = Binary::Open(PathOf(name), options);
    if (!binary) throw std::runtime_error(binary.error().message);
    return *binary;
  }

 private:
  std::string folder_;
};

inline const Symbol& SymbolNamed(const Binary& binary, const std::string& name,
                                 SymbolKind kind = SymbolKind::kFunction) {
  for (const Symbol& symbol : binary.symbols()) {
    if (symbol.kind == kind && binary.DisplayName(symbol) == name) return symbol;
  }
  throw std::runtime_error(binary.path() + " has no " + name);
}

// The value of an optional that a test needs to go on.
template <typename T>
T Required(const std::optional<T>& value) {
  if (!value) throw std::runtime_error("a value is missing");
  return *value;
}

}  // namespace bg
