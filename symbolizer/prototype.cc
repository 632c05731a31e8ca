#include "symbolizer/prototype.h"

#include <dwarf.h>

#include <algorithm>
#include <cstring>

#include "symbolizer/debug_info.h"

namespace bg {
namespace {

using TypeKind = DataType::Kind;

// Damaged DWARF can make a type contain itself.
constexpr int kMostTypeSteps = 512;
constexpr size_t kMostScalars = 32;
constexpr size_t kMostChildren = 4096;
constexpr size_t kMostParameters = 64;
constexpr size_t kLongestParameterName = 64;
constexpr uint64_t kStdStringSize = 32;

std::string_view TextOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text != nullptr ? std::string_view(text, ::strnlen(text, 1024)) : std::string_view();
}

std::optional<Dwarf_Word> WordOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&die, name, &attribute), &value) != 0) return {};
  return value;
}

bool HasFlag(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  bool flag = false;
  return dwarf_formflag(dwarf_attr_integrate(&die, name, &attribute), &flag) == 0 && flag;
}

std::optional<Dwarf_Die> Referenced(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Die other;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, name, &attribute), &other) == nullptr) return {};
  return other;
}

// Without typedefs and qualifiers. Nothing for void.
std::optional<Dwarf_Die> BareTypeOf(Dwarf_Die& die) {
  std::optional<Dwarf_Die> type = Referenced(die, DW_AT_type);
  if (!type || dwarf_peel_type(&*type, &*type) != 0) return {};
  return type;
}

std::vector<Dwarf_Die> ChildrenOf(Dwarf_Die& die) {
  std::vector<Dwarf_Die> children;
  Dwarf_Die child;
  for (int status = dwarf_child(&die, &child); status == 0 && children.size() < kMostChildren;
       status = dwarf_siblingof(&child, &child)) {
    children.push_back(child);
  }
  return children;
}

bool IsPointerTag(int tag) {
  return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
         tag == DW_TAG_rvalue_reference_type;
}

bool IsRecordTag(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

TypeKind KindOfPointer(Dwarf_Die& pointer) {
  std::optional<Dwarf_Die> target = BareTypeOf(pointer);
  if (!target) return TypeKind::kPointer;
  if (dwarf_tag(&*target) == DW_TAG_subroutine_type) return TypeKind::kFunctionPointer;
  const std::string_view name = TextOf(*target, DW_AT_name);
  if (name == "char" && dwarf_tag(&pointer) == DW_TAG_pointer_type &&
      WordOf(*target, DW_AT_byte_size) == 1) {
    return TypeKind::kCharacterPointer;
  }
  const bool is_string =
      name.starts_with("basic_string<char,") && WordOf(*target, DW_AT_byte_size) == kStdStringSize;
  return is_string ? TypeKind::kStdStringPointer : TypeKind::kPointer;
}

TypeKind KindOfNumber(Dwarf_Die type) {
  if (dwarf_tag(&type) == DW_TAG_enumeration_type) type = BareTypeOf(type).value_or(type);
  switch (WordOf(type, DW_AT_encoding).value_or(DW_ATE_signed)) {
    case DW_ATE_boolean:
      return TypeKind::kBoolean;
    case DW_ATE_float:
      return TypeKind::kFloat;
    case DW_ATE_signed:
    case DW_ATE_signed_char:
      return TextOf(type, DW_AT_name) == "char" ? TypeKind::kCharacter : TypeKind::kSigned;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
      return TypeKind::kUnsigned;
    default:
      return TypeKind::kUnknown;
  }
}

class TypeReader {
 public:
  // Of a parameter, or of what a function returns.
  DataType Read(Dwarf_Die& owner) {
    std::optional<Dwarf_Die> die = BareTypeOf(owner);
    if (!die) return {};
    type_.kind = KindOf(*die);
    type_.size = SizeOf(*die);
    if (AddScalars(*die, 0)) type_.scalars = std::move(scalars_);
    return std::move(type_);
  }

 private:
  // Go describes a func value as a subroutine type, not as a pointer to one.
  static bool IsWord(int tag) { return IsPointerTag(tag) || tag == DW_TAG_subroutine_type; }

  static TypeKind KindOf(Dwarf_Die& type) {
    const int tag = dwarf_tag(&type);
    if (IsWord(tag)) return IsPointerTag(tag) ? KindOfPointer(type) : TypeKind::kPointer;
    if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) return KindOfNumber(type);
    if (!IsRecordTag(tag) && tag != DW_TAG_array_type) return TypeKind::kUnknown;
    const std::string_view name = TextOf(type, DW_AT_name);
    constexpr unsigned kGoKind = 0x2900;
    constexpr Dwarf_Word kGoString = 24;
    return name == "&str" || WordOf(type, kGoKind) == kGoString ? TypeKind::kCountedString
                                                                : TypeKind::kAggregate;
  }

  static uint64_t SizeOf(Dwarf_Die& type) {
    Dwarf_Word size = 0;
    if (IsWord(dwarf_tag(&type))) return sizeof(Address);
    return dwarf_aggregate_size(&type, &size) == 0 ? size : 0;
  }

  bool AddScalars(Dwarf_Die& type, uint64_t offset) {
    if (++steps_ > kMostTypeSteps || scalars_.size() >= kMostScalars || offset > INT16_MAX)
      return false;
    const int tag = dwarf_tag(&type);
    if (IsRecordTag(tag)) return AddMembers(type, offset);
    if (tag == DW_TAG_array_type) return AddElements(type, offset);
    const TypeKind kind = KindOf(type);
    const uint64_t size = SizeOf(type);
    if (kind == TypeKind::kUnknown || size == 0 || size > sizeof(Address)) return false;
    scalars_.push_back(
        {static_cast<uint32_t>(offset), static_cast<uint32_t>(size), kind == TypeKind::kFloat});
    return true;
  }

  bool AddMembers(Dwarf_Die& record, uint64_t offset) {
    bool is_known = !HasFlag(record, DW_AT_declaration);
    for (Dwarf_Die& child : ChildrenOf(record)) {
      const int tag = dwarf_tag(&child);
      type_.has_class |= tag == DW_TAG_subprogram || tag == DW_TAG_inheritance;
      if (tag != DW_TAG_member || HasFlag(child, DW_AT_declaration)) continue;
      std::optional<Dwarf_Die> type = BareTypeOf(child);
      // Every member is looked at, since any may have a class.
      is_known &= type && dwarf_hasattr(&child, DW_AT_bit_size) == 0 &&
                  AddScalars(*type, offset + WordOf(child, DW_AT_data_member_location).value_or(0));
    }
    return is_known;
  }

  bool AddElements(Dwarf_Die& array, uint64_t offset) {
    std::optional<Dwarf_Die> element = BareTypeOf(array);
    const uint64_t step = element ? SizeOf(*element) : 0;
    if (step == 0 || HasFlag(array, DW_AT_GNU_vector)) return false;
    const uint64_t size = SizeOf(array);
    type_.has_long_array |= size > step;
    for (uint64_t at = 0; at < size; at += step) {
      if (!AddScalars(*element, offset + at)) return false;
    }
    return true;
  }

  DataType type_;
  std::vector<DataType::Scalar> scalars_;
  int steps_ = 0;
};

std::span<const Dwarf_Op> ExpressionAt(Dwarf_Die& die, unsigned name, Address address) {
  Dwarf_Attribute attribute;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  const bool ok = dwarf_attr(&die, name, &attribute) != nullptr &&
                  dwarf_getlocation_addr(&attribute, address, &operations, &count, 1) == 1;
  return {operations, ok ? count : 0};
}

DeclaredPlace PlaceOf(Dwarf_Die& parameter, Dwarf_Die& function, Address address) {
  using Kind = DeclaredPlace::Kind;
  if (dwarf_hasattr(&parameter, DW_AT_location) == 0) return {};
  const auto operations = ExpressionAt(parameter, DW_AT_location, address);
  const auto base = ExpressionAt(function, DW_AT_frame_base, address);
  if (operations.size() == 1 && base.size() == 1 && base[0].atom == DW_OP_call_frame_cfa) {
    const Dwarf_Op& only = operations[0];
    if (only.atom == DW_OP_call_frame_cfa) return {Kind::kAboveFrame, {0}};
    if (only.atom == DW_OP_fbreg && only.number <= INT16_MAX)
      return {Kind::kAboveFrame, {static_cast<int32_t>(only.number)}};
  }
  DeclaredPlace place{Kind::kRegisters};
  for (size_t i = 0; i < operations.size(); ++i) {
    const uint8_t atom = operations[i].atom;
    const bool is_register = atom >= DW_OP_reg0 && atom <= DW_OP_reg31;
    if (i % 2 == 0 ? !is_register : atom != DW_OP_piece) return {Kind::kElsewhere};
    if (is_register) place.numbers.push_back(atom - DW_OP_reg0);
  }
  return place.numbers.empty() ? DeclaredPlace{Kind::kElsewhere} : place;
}

std::vector<Dwarf_Die> ParametersOf(Dwarf_Die& function) {
  std::vector<Dwarf_Die> parameters;
  for (Dwarf_Die& child : ChildrenOf(function)) {
    const bool is_pack = dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack;
    for (Dwarf_Die& each : is_pack ? ChildrenOf(child) : std::vector{child}) {
      if (dwarf_tag(&each) == DW_TAG_formal_parameter && parameters.size() < kMostParameters)
        parameters.push_back(each);
    }
  }
  return parameters;
}

// The copy of a function that is also inlined may lack parameters, or have them in another order.
// Its abstract original has them as declared.
void ReadParameters(Dwarf_Die& function, Address address, Prototype& prototype) {
  std::vector<Dwarf_Die> concrete = ParametersOf(function);
  std::optional<Dwarf_Die> original = Referenced(function, DW_AT_abstract_origin);
  std::vector<Dwarf_Die> declared = original ? ParametersOf(*original) : concrete;
  for (Dwarf_Die& own : concrete) {
    // Go leaves unnamed results out of the original.
    if (original && !Referenced(own, DW_AT_abstract_origin)) declared.push_back(own);
  }
  for (Dwarf_Die& die : declared) {
    Parameter parameter{std::string(TextOf(die, DW_AT_name).substr(0, kLongestParameterName))};
    // These are in the original of a constructor or destructor, and not in all of its copies.
    const bool is_optional = parameter.name == "__in_chrg" || parameter.name == "__vtt_parm";
    const auto own = std::find_if(concrete.begin(), concrete.end(), [&](Dwarf_Die& each) {
      return each.addr == die.addr ||
             Referenced(each, DW_AT_abstract_origin).value_or(each).addr == die.addr;
    });
    if (own == concrete.end() && is_optional) continue;
    parameter.type = TypeReader().Read(die);
    if (own != concrete.end()) parameter.place = PlaceOf(*own, function, address);
    const bool is_result =
        prototype.language == Prototype::Language::kGo && HasFlag(die, DW_AT_variable_parameter);
    std::vector<Parameter>& list = is_result ? prototype.results : prototype.parameters;
    // Go describes the results of a function with a defer twice.
    const auto is_same = [&](const Parameter& other) { return other.name == parameter.name; };
    if (!is_result || std::none_of(list.begin(), list.end(), is_same))
      list.push_back(std::move(parameter));
  }
}

Prototype::Language LanguageOf(Dwarf_Die& unit) {
  constexpr int kCxx17 = 0x2a;
  constexpr int kC17 = 0x2c;
  const int code = dwarf_srclang(&unit);
  if (code == DW_LANG_Go) return Prototype::Language::kGo;
  for (const int each : {DW_LANG_C89, DW_LANG_C, DW_LANG_C99, DW_LANG_C11, DW_LANG_C_plus_plus,
                         DW_LANG_C_plus_plus_03, DW_LANG_C_plus_plus_11, DW_LANG_C_plus_plus_14}) {
    if (code == each) return Prototype::Language::kC;
  }
  return code >= kCxx17 && code <= kC17 ? Prototype::Language::kC : Prototype::Language::kOther;
}

}  // namespace

std::optional<Prototype> ReadPrototype(const Binary& binary, Address address) {
  std::optional<Prototype> found;
  if (binary.debug_info() == nullptr) return found;
  binary.debug_info()->VisitFunction(address, [&](Dwarf_Die& function) {
    Dwarf_Die unit;
    if (dwarf_diecu(&function, &unit, nullptr, nullptr) == nullptr ||
        dwarf_srclang(&unit) == DW_LANG_Mips_Assembler) {
      return;
    }
    Prototype& prototype = found.emplace(Prototype{.language = LanguageOf(unit)});
    ReadParameters(function, address, prototype);
    if (BareTypeOf(function)) prototype.results.push_back({"retval", TypeReader().Read(function)});
    // gcc renames a function whose parameters or result it changes. LLVM keeps the name.
    const bool is_optimised =
        HasFlag(function, DW_AT_call_all_calls) || HasFlag(function, DW_AT_GNU_all_call_sites);
    prototype.may_be_rewritten =
        WordOf(function, DW_AT_calling_convention).value_or(DW_CC_normal) != DW_CC_normal ||
        (is_optimised && !HasFlag(function, DW_AT_external) &&
         TextOf(unit, DW_AT_producer).find("clang") != std::string_view::npos);
  });
  return found;
}

}  // namespace bg
