// An ELF file in memory, for tests that damage it.
#pragma once

#include <elf.h>

#include <span>
#include <stdexcept>
#include <string>

#include "userspace/base/file.h"

namespace bg {

class EditedElf {
 public:
  explicit EditedElf(const std::string& path) : bytes_(ReadFile(path).value()) {}

  // Valid until the next call of Replace.
  Elf64_Shdr& Header(std::string_view name) {
    const auto* file = reinterpret_cast<Elf64_Ehdr*>(bytes_.data());
    const std::span headers(reinterpret_cast<Elf64_Shdr*>(&bytes_[file->e_shoff]), file->e_shnum);
    for (Elf64_Shdr& header : headers) {
      if (name == &bytes_[headers[file->e_shstrndx].sh_offset + header.sh_name]) return header;
    }
    throw std::runtime_error("no section " + std::string(name));
  }
  void Replace(std::string_view name, std::string_view content) {
    Header(name).sh_offset = bytes_.size();
    Header(name).sh_size = content.size();
    bytes_ += content;
  }
  // Valid until the next call of Replace.
  template <typename Entry>
  std::span<Entry> Entries(std::string_view name) {
    const Elf64_Shdr& header = Header(name);
    return {reinterpret_cast<Entry*>(&bytes_[header.sh_offset]), header.sh_size / sizeof(Entry)};
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

}  // namespace bg
