#include "userspace/analysis/explain/telling_values.h"

#include <algorithm>
#include <map>

namespace bg {
namespace {

using Values = std::vector<const Value*>;
using ValuesByName = std::map<std::pair<FunctionId, std::string>, Values>;

constexpr double kLeastOfSlow = 0.8;
constexpr double kMostOfOrdinary = 0.02;
// With fewer, any value would seem to tell.
constexpr size_t kFewestSlow = 2;
constexpr size_t kFewestOrdinary = 20;

ValuesByName ByName(std::span<const std::vector<CallValue>> calls) {
  ValuesByName values;
  for (const std::vector<CallValue>& call : calls) {
    for (const auto& [function, value] : call) {
      if (value.kind != Value::Kind::kUnknown) values[{function, value.name}].push_back(&value);
    }
  }
  return values;
}

bool IsNumber(const Value* value) {
  return value->kind == Value::Kind::kSigned || value->kind == Value::Kind::kUnsigned;
}

double NumberOf(const Value* value) {
  return value->kind == Value::Kind::kSigned
             ? static_cast<double>(static_cast<int64_t>(value->number))
             : static_cast<double>(value->number);
}

double PartOf(size_t count, const Values& all) {
  return static_cast<double>(count) / static_cast<double>(all.size());
}

// A counter is larger in slow calls that come late, so they must be far from the usual too.
std::optional<TellingValue> CompareNumbers(Values slow, Values ordinary) {
  std::ranges::sort(slow, {}, NumberOf);
  std::ranges::sort(ordinary, {}, NumberOf);
  const auto margin = static_cast<size_t>(kMostOfOrdinary * static_cast<double>(ordinary.size()));
  const double low = NumberOf(ordinary[margin]);
  const double high = NumberOf(ordinary[ordinary.size() - 1 - margin]);
  const double spread = (high - low) / 2;
  for (const auto kind : {TellingValue::Kind::kLarger, TellingValue::Kind::kSmaller}) {
    const size_t count = std::ranges::count_if(slow, [&](const Value* value) {
      return kind == TellingValue::Kind::kLarger ? NumberOf(value) > high + spread
                                                 : NumberOf(value) < low - spread;
    });
    if (PartOf(count, slow) >= kLeastOfSlow)
      return TellingValue{0, kind, *slow[slow.size() / 2], *ordinary[ordinary.size() / 2], count};
  }
  return std::nullopt;
}

std::pair<const Value*, size_t> Commonest(const Values& values) {
  std::map<std::string, std::pair<const Value*, size_t>> counts;
  for (const Value* value : values)
    ++counts.try_emplace(FormatValue(*value), value, 0).first->second.second;
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second.second; })
      ->second;
}

std::optional<TellingValue> CompareCommonest(const Values& slow, const Values& ordinary) {
  const std::pair<const Value*, size_t> commonest = Commonest(slow);
  const size_t among_ordinary =
      std::ranges::count_if(ordinary, [&](const Value* each) { return *each == *commonest.first; });
  if (PartOf(commonest.second, slow) < kLeastOfSlow ||
      PartOf(among_ordinary, ordinary) > kMostOfOrdinary)
    return std::nullopt;
  return TellingValue{0, TellingValue::Kind::kSame, *commonest.first, *Commonest(ordinary).first,
                      commonest.second};
}

}  // namespace

std::vector<TellingValue> FindTellingValues(std::span<const std::vector<CallValue>> slow,
                                            std::span<const std::vector<CallValue>> ordinary) {
  ValuesByName of_ordinary = ByName(ordinary);
  std::vector<TellingValue> telling;
  for (const auto& [name, of_slow] : ByName(slow)) {
    const Values& others = of_ordinary[name];
    if (of_slow.size() < kFewestSlow || others.size() < kFewestOrdinary) continue;
    std::optional<TellingValue> found;
    if (std::ranges::all_of(of_slow, IsNumber) && std::ranges::all_of(others, IsNumber))
      found = CompareNumbers(of_slow, others);
    if (!found) found = CompareCommonest(of_slow, others);
    if (!found) continue;
    found->function = name.first;
    telling.push_back(std::move(*found));
  }
  return telling;
}

}  // namespace bg
