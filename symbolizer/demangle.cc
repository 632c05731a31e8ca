#include "symbolizer/demangle.h"

// Without this, libiberty declares a basename that clashes with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <algorithm>
#include <array>
#include <csetjmp>

#include "symbolizer/byte_reader.h"

namespace bg {
namespace {

constexpr std::array<std::string_view, 14> kCloneSuffixes = {
    "cold",  "isra",   "constprop", "part",        "lto_priv", "llvm",    "localalias",
    "clone", "__uniq", "__part",    "specialized", "argprom",  "argelim", "retelim"};

// Where the suffix ".word" is, followed by another dot or by nothing.
size_t FindDottedWord(std::string_view symbol, std::span<const std::string_view> words) {
  for (size_t dot = symbol.find('.', 1); dot != std::string_view::npos;) {
    const size_t next = symbol.find('.', dot + 1);
    const std::string_view word = symbol.substr(dot + 1, next - dot - 1);
    // Rust's legacy mangling writes "::" as "..", and ends the name with an E.
    const bool is_rust_path =
        symbol[dot - 1] == '.' || symbol.substr(dot + 1 + word.size(), 2) == "..";
    if (!is_rust_path && std::ranges::find(words, word) != words.end()) return dot;
    dot = next;
  }
  return std::string_view::npos;
}

struct DemangledText {
  std::string text;
  std::jmp_buf too_long;
};

// Back references let a short symbol stand for gigabytes, and libiberty has no way to stop but
// this. Its callback interface keeps its state on the stack, so the jump leaves nothing behind.
void AppendDemangled(const char* piece, size_t size, void* opaque) {
  auto* out = static_cast<DemangledText*>(opaque);
  if (out->text.size() + size > kMaxSymbolNameLength) std::longjmp(out->too_long, 1);
  out->text.append(piece, size);
}

bool RunDemanglers(const char* symbol, DemangledText* out) {
  if (setjmp(out->too_long) != 0) return false;
  // A legacy Rust symbol is also a valid C++ one, so Rust goes first.
  if (rust_demangle_callback(symbol, DMGL_NO_OPTS, AppendDemangled, out)) return true;
  out->text.clear();
  return cplus_demangle_v3_callback(symbol, DMGL_ANSI, AppendDemangled, out);
}

// Nobody writes the "[abi:cxx11]" that a function gets for returning a std::string.
std::string WithoutAbiTags(std::string_view name) {
  std::string plain;
  for (size_t start = name.find("[abi:"); start != std::string_view::npos;
       start = name.find("[abi:")) {
    const size_t end = name.find(']', start);
    if (end == std::string_view::npos) break;
    plain += name.substr(0, start);
    name.remove_prefix(end + 1);
  }
  return plain += name;
}

}  // namespace

std::string Demangle(std::string_view symbol) {
  std::string plain(symbol.substr(0, FindDottedWord(symbol, kCloneSuffixes)));
  if (!plain.starts_with("_Z") && !plain.starts_with("_R")) return plain;
  DemangledText out;
  return RunDemanglers(plain.c_str(), &out) ? WithoutAbiTags(out.text) : plain;
}

std::string_view OriginalOfClone(std::string_view symbol) {
  constexpr std::array<std::string_view, 8> kWords = {
      "isra", "constprop", "part", "clone", "specialized", "argprom", "argelim", "retelim"};
  return symbol.substr(0, FindDottedWord(symbol, kWords));
}

bool IsSplitPartName(std::string_view symbol) {
  constexpr std::array<std::string_view, 1> kWords = {"part"};
  return FindDottedWord(symbol, kWords) != std::string_view::npos;
}

bool IsColdPartName(std::string_view symbol) {
  // "__part" marks a basic-block section of LLVM's.
  constexpr std::array<std::string_view, 2> kWords = {"cold", "__part"};
  return FindDottedWord(symbol, kWords) != std::string_view::npos;
}

}  // namespace bg
