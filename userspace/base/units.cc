#include "userspace/base/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

namespace bg {
namespace {

struct Unit {
  std::string_view suffix;
  double factor;
};

// The largest quantity accepted: sums of two still fit an int64_t.
constexpr double kLargestQuantity = 4e18;

std::optional<int64_t> ParseQuantity(std::string_view text, std::span<const Unit> units) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc() || !(number >= 0)) return std::nullopt;
  std::string_view suffix(end, text.end() - end);
  if (suffix.starts_with(' ')) suffix.remove_prefix(1);
  if (number == 0 && suffix.empty()) return 0;
  for (const Unit& unit : units) {
    if (unit.suffix == suffix && number * unit.factor <= kLargestQuantity) {
      return std::llround(number * unit.factor);
    }
  }
  return std::nullopt;
}

}  // namespace

Result<Duration> ParseDuration(std::string_view text) {
  // Both the micro sign and the Greek letter mu are typed for "micro".
  static constexpr std::array<Unit, 7> kUnits = {{{"ns", 1},
                                                  {"us", 1e3},
                                                  {"\u00b5s", 1e3},
                                                  {"\u03bcs", 1e3},
                                                  {"ms", 1e6},
                                                  {"s", 1e9},
                                                  {"m", 6e10}}};
  if (const auto ns = ParseQuantity(text, kUnits)) return Duration(*ns);
  return FailUsage(fmt::format("'{}' is not a duration", text),
                   "write a number and one of ns, us, ms, s and m, such as 10ms");
}

Result<uint64_t> ParseSize(std::string_view text) {
  static constexpr std::array<Unit, 11> kUnits = {{{"", 1},
                                                   {"b", 1},
                                                   {"k", 0x1p10},
                                                   {"kb", 0x1p10},
                                                   {"kib", 0x1p10},
                                                   {"m", 0x1p20},
                                                   {"mb", 0x1p20},
                                                   {"mib", 0x1p20},
                                                   {"g", 0x1p30},
                                                   {"gb", 0x1p30},
                                                   {"gib", 0x1p30}}};
  std::string lower(text);
  std::transform(lower.begin(), lower.end(), lower.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  if (const auto bytes = ParseQuantity(lower, kUnits)) return *bytes;
  return FailUsage(fmt::format("'{}' is not a size", text),
                   "write a number and one of KB, MB and GB, such as 64MB");
}

std::string FormatDuration(Duration duration) {
  const auto ns = static_cast<double>(duration.count());
  if (std::abs(ns) < 1e3) return fmt::format("{} ns", duration.count());
  if (std::abs(ns) < 1e6) return fmt::format("{:.3f} us", ns / 1e3);
  if (std::abs(ns) < 999'999'500) return fmt::format("{:.3f} ms", ns / 1e6);
  return fmt::format("{:.3f} s", ns / 1e9);
}

std::string FormatSize(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 0x1p10) return fmt::format("{} B", bytes);
  if (size < 0x1p20) return fmt::format("{:.1f} KB", size / 0x1p10);
  if (size < 0x1p30) return fmt::format("{:.1f} MB", size / 0x1p20);
  return fmt::format("{:.1f} GB", size / 0x1p30);
}

std::string FormatCount(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string CountOf(uint64_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", FormatCount(count), noun, count == 1 ? "" : plural);
}

}  // namespace bg
