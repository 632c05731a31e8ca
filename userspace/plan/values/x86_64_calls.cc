// The System V calling convention, and Go's (src/cmd/compile/abi-internal.md).
//
// A parameter's place is told by two witnesses. DWARF knows what the optimiser did, but for
// unoptimised code it only tells where the prologue will put the value. The convention holds at
// any level, unless the function was rewritten; so it is believed only if DWARF never contradicts
// it.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "userspace/plan/values/calling_convention.h"

namespace bg {
namespace {

using TypeKind = DataType::Kind;
using DeclaredKind = DeclaredPlace::Kind;
using Registers = std::span<const int32_t>;

// By DWARF number.
constexpr std::array<std::string_view, 12> kRegisterNames = {
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "", "", "r8", "r9", "r10", "r11"};
constexpr std::array<int32_t, 6> kCArguments = {5, 4, 1, 2, 8, 9};
constexpr std::array<int32_t, 2> kCResults = {0, 1};
constexpr std::array<int32_t, 9> kGoRegisters = {0, 3, 2, 5, 4, 8, 9, 10, 11};
constexpr size_t kCFloatRegisters = 8;
constexpr size_t kGoFloatRegisters = 15;
constexpr uint32_t kWord = 8;

// The places of a value's first two words.
using Places = std::array<WordPlace, 2>;

// Hands out places in order. After a type that it cannot judge, all are unknown.
class Assigner {
 public:
  Assigner(Registers integers, size_t floats) : integers_(integers), floats_(floats) {}

  Places NextInC(const DataType& type) {
    is_lost_ |= !type.scalars || type.has_class || type.size == 0 || type.size > INT16_MAX;
    if (is_lost_) return {};
    std::array<bool, 2> is_integer{};
    bool fits = type.size <= 2 * kWord;
    for (const DataType::Scalar& scalar : *type.scalars) {
      fits &= scalar.offset % scalar.size == 0 && scalar.offset < type.size;
      if (fits && !scalar.is_float) is_integer[scalar.offset / kWord] = true;
    }
    const size_t words = (type.size + kWord - 1) / kWord;
    const size_t integers = std::count(is_integer.begin(), is_integer.end(), true);
    if (const auto places = fits ? Take(integers, words - integers) : std::nullopt) return *places;
    stack_words_ += words;
    return {StackWord(stack_words_ - words + 1)};
  }

  // Of one on the stack, only DWARF tells where.
  Places NextInGo(const DataType& type) {
    if (type.has_long_array) return {};
    is_lost_ |= !type.scalars;
    if (is_lost_) return {};
    const size_t floats = std::count_if(type.scalars->begin(), type.scalars->end(),
                                        [](const auto& scalar) { return scalar.is_float; });
    return Take(type.scalars->size() - floats, floats).value_or(Places());
  }

  // A result in memory takes the first register for its address.
  void ReserveForResultInC(const DataType& type) {
    if (type.kind != TypeKind::kAggregate) {
      is_lost_ |= type.kind == TypeKind::kUnknown;
    } else if (type.size > 2 * kWord) {
      Take(1, 0);
    } else {
      Assigner returning(kCResults, kCResults.size());
      if (returning.NextInC(type)[0].kind == WordPlace::Kind::kStack) Take(1, 0);
      is_lost_ |= returning.is_lost_;
    }
  }

 private:
  std::optional<Places> Take(size_t integers, size_t floats) {
    if (integers > integers_.size() || floats > floats_) return std::nullopt;
    Places places;
    for (size_t i = 0; i < std::min(integers, places.size()); ++i)
      places[i] = WordPlace::Register(integers_[i]);
    integers_ = integers_.subspan(integers);
    floats_ -= floats;
    return places;
  }

  Registers integers_;
  size_t floats_;
  uint32_t stack_words_ = 0;
  bool is_lost_ = false;
};

std::vector<Places> ByConvention(const Prototype& prototype, bool of_results) {
  const bool is_go = prototype.language == Prototype::Language::kGo;
  Assigner assigner = is_go        ? Assigner(kGoRegisters, kGoFloatRegisters)
                      : of_results ? Assigner(kCResults, kCResults.size())
                                   : Assigner(kCArguments, kCFloatRegisters);
  if (!is_go && !of_results && !prototype.results.empty())
    assigner.ReserveForResultInC(prototype.results[0].type);
  std::vector<Places> places;
  for (const Parameter& parameter : of_results ? prototype.results : prototype.parameters)
    places.push_back(is_go ? assigner.NextInGo(parameter.type) : assigner.NextInC(parameter.type));
  return places;
}

// A variable that is declared `register` is said to be in one that no caller fills. And Go says of
// a parameter that it spills only where it will be.
Places ByDwarf(const Parameter& parameter, bool is_go, const Places& by_convention) {
  const DeclaredPlace& declared = parameter.place;
  if (declared.kind == DeclaredKind::kAboveFrame && !(is_go && by_convention[0].is_known())) {
    const int32_t offset = StackWord(1).number + declared.numbers[0];
    return {WordPlace::Stack(offset), WordPlace::Stack(offset + static_cast<int32_t>(kWord))};
  }
  Places places;
  const Registers passing = is_go ? Registers(kGoRegisters) : Registers(kCArguments);
  for (size_t i = 0; declared.kind == DeclaredKind::kRegisters &&
                     i < std::min(declared.numbers.size(), places.size());
       ++i) {
    if (std::find(passing.begin(), passing.end(), declared.numbers[i]) != passing.end())
      places[i] = WordPlace::Register(declared.numbers[i]);
  }
  return places;
}

ValueFormat FormatOf(TypeKind kind) {
  switch (kind) {
    // clang-format off
    case TypeKind::kSigned: return ValueFormat::kSigned;
    case TypeKind::kUnsigned: return ValueFormat::kUnsigned;
    case TypeKind::kCharacter: return ValueFormat::kCharacter;
    case TypeKind::kBoolean: return ValueFormat::kBoolean;
    case TypeKind::kFloat: return ValueFormat::kFloat;
    case TypeKind::kPointer: return ValueFormat::kPointer;
    case TypeKind::kFunctionPointer: return ValueFormat::kFunction;
    case TypeKind::kCharacterPointer: return ValueFormat::kString;
    case TypeKind::kStdStringPointer: return ValueFormat::kStdString;
    case TypeKind::kCountedString: return ValueFormat::kCountedString;
    case TypeKind::kAggregate: return ValueFormat::kAggregate;
    case TypeKind::kUnknown: break;
      // clang-format on
  }
  return ValueFormat::kPlain;
}

ValueSpec SpecFor(const Parameter& parameter, const std::string& unnamed, const Places& places) {
  const DataType& type = parameter.type;
  const bool has_name = !parameter.name.empty() && !parameter.name.starts_with('~');
  ValueSpec spec{has_name ? parameter.name : unnamed, FormatOf(type.kind)};
  if (type.kind == TypeKind::kCountedString) {
    if (places[0].is_known() && places[1].is_known()) {
      spec.place = places[0];
      spec.length = places[1];
    }
  } else if (type.kind != TypeKind::kUnknown && type.kind != TypeKind::kAggregate &&
             type.size >= (type.kind == TypeKind::kFloat ? 4 : 1) && type.size <= kWord) {
    spec.bits = type.size * 8;
    spec.place = places[0];
  }
  return spec;
}

}  // namespace

WordPlace StackWord(uint32_t number) {
  return WordPlace::Stack(static_cast<int32_t>(number * kWord));
}

// Go passes a value whole in registers or whole on the stack, so a word's index does not tell
// where on the stack it is.
WordPlace ArgumentPlace(Convention convention, uint32_t index) {
  if (convention == Convention::kGoAssembly) return StackWord(index + 1);
  if (convention != Convention::kC) return ResultPlace(convention, index);
  return index < kCArguments.size() ? WordPlace::Register(kCArguments[index])
                                    : StackWord(index - kCArguments.size() + 1);
}

WordPlace ResultPlace(Convention convention, uint32_t index) {
  const Registers registers = convention == Convention::kC    ? Registers(kCResults)
                              : convention == Convention::kGo ? Registers(kGoRegisters)
                                                              : Registers();
  return index < registers.size() ? WordPlace::Register(registers[index]) : WordPlace();
}

std::optional<WordPlace> NamedRegister(std::string_view name) {
  if (name.size() == 4 && name.starts_with("xmm") && name[3] >= '0' && name[3] <= '7')
    return WordPlace();
  const auto* found = std::find(kRegisterNames.begin(), kRegisterNames.end(), name);
  if (name.empty() || found == kRegisterNames.end()) return std::nullopt;
  return WordPlace::Register(static_cast<int32_t>(found - kRegisterNames.begin()));
}

Signature SignatureFor(const Prototype& prototype, Convention convention) {
  const bool is_go = prototype.language == Prototype::Language::kGo;
  bool is_conventional = prototype.language != Prototype::Language::kOther &&
                         convention == (is_go ? Convention::kGo : Convention::kC) &&
                         !prototype.may_be_rewritten;
  const std::vector<Places> usual = ByConvention(prototype, false);
  std::vector<Places> declared;
  for (size_t i = 0; i < usual.size(); ++i) {
    const Parameter& parameter = prototype.parameters[i];
    const bool is_scalar = parameter.type.kind != TypeKind::kAggregate;
    declared.push_back(is_scalar ? ByDwarf(parameter, is_go, usual[i]) : Places());
    if (declared[i][0].is_known() && usual[i][0].is_known() && declared[i][0] != usual[i][0])
      is_conventional = false;
  }

  Signature signature;
  for (size_t i = 0; i < std::min(usual.size(), kMostValues); ++i) {
    const Parameter& parameter = prototype.parameters[i];
    // A C compiler may not bother to pass what the function never uses.
    const bool is_passed = is_go || parameter.place.kind != DeclaredKind::kNone;
    const bool is_usual = is_conventional && is_passed && usual[i][0].is_known();
    signature.arguments.push_back(
        SpecFor(parameter, fmt::format("arg{}", i + 1), is_usual ? usual[i] : declared[i]));
  }
  const std::vector<Places> results = ByConvention(prototype, true);
  for (size_t i = 0; i < std::min(results.size(), kMostValues); ++i) {
    const bool is_known = is_conventional && results[i][0].kind == WordPlace::Kind::kRegister;
    signature.results.push_back(
        SpecFor(prototype.results[i], "retval", is_known ? results[i] : Places()));
  }
  return signature;
}

}  // namespace bg
