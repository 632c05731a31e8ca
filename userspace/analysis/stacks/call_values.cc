#include "userspace/analysis/stacks/call_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace bg {
namespace {

// As in uftrace, a number with no format is taken for an address or a mask beyond this.
constexpr int64_t kLargestPlainDecimal = 100'000;

void SetNumber(Value& value, Value::Kind kind, uint64_t number) {
  value.kind = kind;
  value.number = number;
}

void SetText(Value& value, std::string text) {
  value.kind = Value::Kind::kText;
  value.text = std::move(text);
}

std::string QuoteCharacter(uint8_t character) {
  if (character == '\'' || character == '\\') return fmt::format("'\\{:c}'", character);
  if (character == '\n') return "'\\n'";
  if (character < ' ' || character > '~') return fmt::format("'\\x{:02x}'", character);
  return fmt::format("'{:c}'", character);
}

}  // namespace

std::vector<Value> HitValues::Arguments(const Signature& signature, const Action& action) const {
  return Make(signature.arguments,
              action.kind == ActionKind::kEnter ? Fetch::Moment::kEntry : Fetch::Moment::kNextEntry,
              action.depth);
}

std::vector<Value> HitValues::ResultsAtExit(const Signature& signature) const {
  return Make(signature.results, Fetch::Moment::kExit, 0);
}

// Other paths may join before the site, and on those the registers mean something else.
std::vector<Value> HitValues::ResultsOnArrival(const Signature& signature,
                                               Address return_address) const {
  for (size_t i = 0; i < std::min(fetches_.size(), readings_.size()); ++i) {
    if (fetches_[i].moment == Fetch::Moment::kReturnAddress &&
        (readings_[i].word == return_address || return_address == 0))
      return Make(signature.results, Fetch::Moment::kArrival, 0);
  }
  return HitValues().ResultsAtExit(signature);
}

std::vector<Value> HitValues::Make(std::span<const ValueSpec> specs, Fetch::Moment moment,
                                   int32_t depth) const {
  std::vector<Value> values;
  values.reserve(specs.size());
  for (const ValueSpec& spec : specs) {
    Value& value = values.emplace_back(Value{.name = spec.name});
    if (spec.format == ValueFormat::kAggregate) SetText(value, "{...}");
    const size_t index =
        std::find(fetches_.begin(), fetches_.end(), Fetch::For(spec, moment, depth)) -
        fetches_.begin();
    if (index < std::min(fetches_.size(), readings_.size()) && readings_[index].has_word)
      Fill(value, spec, readings_[index]);
  }
  return values;
}

void HitValues::Fill(Value& value, const ValueSpec& spec, const Reading& reading) const {
  const int unused = 64 - spec.bits;
  const uint64_t word = reading.word << unused >> unused;
  const int64_t with_sign = static_cast<int64_t>(reading.word << unused) >> unused;
  switch (spec.format) {
    case ValueFormat::kPlain:
      if (with_sign > kLargestPlainDecimal || with_sign < -kLargestPlainDecimal)
        return SetNumber(value, Value::Kind::kHex, word);
      [[fallthrough]];
    case ValueFormat::kSigned:
      return SetNumber(value, Value::Kind::kSigned, with_sign);
    case ValueFormat::kUnsigned:
      return SetNumber(value, Value::Kind::kUnsigned, word);
    case ValueFormat::kFunction:
      if (std::string name = code_->FunctionNameAt(pid_, word); !name.empty())
        return SetText(value, "&" + name);
      [[fallthrough]];
    case ValueFormat::kPointer:
      if (word == 0) return SetText(value, "NULL");
      [[fallthrough]];
    case ValueFormat::kHex:
      return SetNumber(value, Value::Kind::kHex, word);
    case ValueFormat::kCharacter:
      return SetText(value, QuoteCharacter(word));
    case ValueFormat::kBoolean:
      return SetText(value, word != 0 ? "true" : "false");
    case ValueFormat::kFloat:
      return SetText(value, spec.bits == 32
                                ? fmt::format("{}", std::bit_cast<float, uint32_t>(word))
                                : fmt::format("{}", std::bit_cast<double>(word)));
    case ValueFormat::kString:
    case ValueFormat::kCountedString:
    case ValueFormat::kStdString:
      return FillText(value, spec, reading);
    case ValueFormat::kAggregate:
      break;
  }
}

// BPF cannot read a page that the target has yet to touch, as those of string literals often are.
void HitValues::FillText(Value& value, const ValueSpec& spec, const Reading& reading) const {
  const bool is_terminated = spec.format == ValueFormat::kString;
  if (is_terminated && reading.word == 0) return SetText(value, "NULL");
  std::string text(reading.text);
  if (!reading.has_text) {
    const size_t wanted = is_terminated ? kLongestText + 1 : reading.length;
    text = code_->ConstantsAt(pid_, reading.word, wanted);
    const size_t end = is_terminated ? text.find('\0') : std::string::npos;
    if (end == std::string::npos && text.size() < wanted) return;
    text.resize(std::min(end, wanted));
  }
  SetNumber(value, Value::Kind::kString, text.size() > kLongestText ? 1 : 0);
  text.resize(std::min(text.size(), kLongestText));
  value.text = std::move(text);
}

}  // namespace bg
