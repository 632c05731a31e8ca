#include "symbolizer/demangle.h"

// Without this, libiberty declares a basename that clashes with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdlib>
#include <memory>
#include <vector>

#include "symbolizer/byte_reader.h"

namespace bg {
namespace {

constexpr std::array<std::string_view, 15> kCloneSuffixes = {
    "cold",   "isra",   "constprop",   "part",    "lto_priv", "llvm",    "localalias", "clone",
    "__uniq", "__part", "specialized", "argprom", "argelim",  "retelim", "eh"};
// libiberty works on the stack, and itself turns down a longer C++ symbol.
constexpr size_t kLongestCxxSymbol = 1024;
constexpr size_t kMostNameParts = 4 * kMaxSymbolNameLength;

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

using Demangler = int (*)(const char* symbol, int options, demangle_callbackref, void* opaque);

bool RunDemangler(Demangler demangler, const std::string& symbol, int options, DemangledText* out) {
  out->text.clear();
  if (setjmp(out->too_long) != 0) return false;
  return demangler(symbol.c_str(), options, AppendDemangled, out) != 0;
}

// "FG" or "DG" and a number bind that many lifetimes. libiberty counts them all out even where it
// prints nothing, so no callback can stop it. The same letters may be part of a name: they are if
// the symbol still parses when they are changed.
bool DemangleRust(const std::string& symbol, DemangledText* out) {
  std::string changed = symbol;
  for (size_t at = 1; at + 2 < symbol.size(); ++at) {
    const bool may_bind = symbol[at] == 'G' && (symbol[at - 1] == 'F' || symbol[at - 1] == 'D');
    if (may_bind && symbol[at + 1] != '_' && symbol[at + 2] != '_') changed[at] = 'H';
  }
  return RunDemangler(rust_demangle_callback, changed, DMGL_NO_OPTS, out) &&
         (changed == symbol || RunDemangler(rust_demangle_callback, symbol, DMGL_NO_OPTS, out));
}

std::array<const demangle_component*, 2> PartsOf(const demangle_component& part) {
  switch (part.type) {
    case DEMANGLE_COMPONENT_NAME:
    case DEMANGLE_COMPONENT_OPERATOR:
    case DEMANGLE_COMPONENT_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_EXTENDED_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_FIXED_TYPE:
    case DEMANGLE_COMPONENT_SUB_STD:
    case DEMANGLE_COMPONENT_CHARACTER:
    case DEMANGLE_COMPONENT_NUMBER:
    case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
    case DEMANGLE_COMPONENT_FUNCTION_PARAM:
    case DEMANGLE_COMPONENT_UNNAMED_TYPE:
      return {};
    case DEMANGLE_COMPONENT_CTOR:
      return {part.u.s_ctor.name};
    case DEMANGLE_COMPONENT_DTOR:
      return {part.u.s_dtor.name};
    case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
      return {part.u.s_extended_operator.name};
    case DEMANGLE_COMPONENT_LAMBDA:
    case DEMANGLE_COMPONENT_DEFAULT_ARG:
      return {part.u.s_unary_num.sub};
    default:
      return {part.u.s_binary.left, part.u.s_binary.right};
  }
}

// Before it prints a pack expansion libiberty searches all of it, back references and all, and no
// callback can stop that either. So the parts of a name are counted first.
bool HasFewParts(const std::string& symbol) {
  void* memory = nullptr;
  std::vector<const demangle_component*> pending = {
      cplus_demangle_v3_components(symbol.c_str(), DMGL_ANSI, &memory)};
  if (!pending.back()) return false;
  const std::unique_ptr<void, void (*)(void*)> owner(memory, std::free);
  for (size_t count = 0; !pending.empty() && count < kMostNameParts; ++count) {
    const auto parts = PartsOf(*pending.back());
    pending.pop_back();
    for (const demangle_component* part : parts) {
      // All parts lie in one array. A kind that is newer than PartsOf may hold other things.
      const uintptr_t offset =
          reinterpret_cast<uintptr_t>(part) - reinterpret_cast<uintptr_t>(memory);
      if (offset < 2 * symbol.size() * sizeof(*part)) pending.push_back(part);
    }
  }
  return pending.empty();
}

bool DemangleCxx(const std::string& symbol, DemangledText* out) {
  return symbol.size() <= kLongestCxxSymbol && HasFewParts(symbol) &&
         RunDemangler(cplus_demangle_v3_callback, symbol, DMGL_ANSI, out);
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

// GCC calls the part that holds the body the actor. Clang's cleanup is its destroy for a frame that
// is not on the heap.
std::string_view CoroutineTagOf(std::string_view symbol) {
  if (symbol.ends_with(".actor") || symbol.ends_with(".resume")) return " [resume]";
  if (symbol.ends_with(".destroy")) return " [destroy]";
  return symbol.ends_with(".cleanup") ? " [cleanup]" : "";
}

}  // namespace

std::string Demangle(std::string_view symbol) {
  std::string plain(symbol.substr(0, FindDottedWord(symbol, kCloneSuffixes)));
  if (!plain.starts_with("_Z") && !plain.starts_with("_R")) return plain;
  DemangledText out;
  // A legacy Rust symbol is also a valid C++ one, so Rust goes first.
  const bool is_demangled =
      DemangleRust(plain, &out) || (plain.starts_with("_Z") && DemangleCxx(plain, &out));
  return is_demangled ? WithoutAbiTags(out.text).append(CoroutineTagOf(plain)) : plain;
}

std::string_view RustHashOf(std::string_view symbol) {
  constexpr std::string_view kMark = "17h";
  constexpr size_t kDigits = 16;
  const size_t mark = symbol.starts_with("_ZN") ? symbol.rfind(kMark) : std::string_view::npos;
  if (mark == std::string_view::npos) return {};
  const std::string_view rest = symbol.substr(mark + kMark.size());
  const bool is_hash =
      rest.find_first_not_of("0123456789abcdef") == kDigits && rest[kDigits] == 'E';
  return is_hash ? rest.substr(0, kDigits) : std::string_view();
}

std::string WithRustDetail(std::string name, std::string_view dwarf_name) {
  constexpr std::string_view kClosure = "{{closure}}";
  if (name.ends_with(kClosure) && dwarf_name.starts_with('{'))
    return name.replace(name.size() - kClosure.size(), kClosure.size(), dwarf_name);
  const size_t arguments = dwarf_name.find('<');
  if (arguments != std::string_view::npos && !name.ends_with('>'))
    name += dwarf_name.substr(arguments);
  return name;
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
  return OwnerOfColdPart(symbol).size() != symbol.size();
}

std::string_view OwnerOfColdPart(std::string_view symbol) {
  // "__part" marks a basic-block section of LLVM's, and "eh" the one with the landing pads.
  constexpr std::array<std::string_view, 3> kWords = {"cold", "__part", "eh"};
  return symbol.substr(0, FindDottedWord(symbol, kWords));
}

}  // namespace bg
