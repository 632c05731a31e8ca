#include "userspace/model/figure_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace bg {
namespace {

constexpr int kEstimateDigits = 3;
// The difference of sampled times can leave a few nanoseconds of rounding, which are no time.
constexpr int kResidueOfAStep = 10'000;

int DigitCount(uint64_t number) {
  int digits = 1;
  for (; number >= 10; number /= 10) ++digits;
  return digits;
}

// What the last of the first `digits` digits of `number` is worth.
uint64_t LastPlace(uint64_t number, int digits) {
  uint64_t place = 1;
  for (int left = DigitCount(number); left > digits; --left) place *= 10;
  return place;
}

uint64_t RoundedToDigits(uint64_t number, int digits) {
  const uint64_t place = LastPlace(number, digits);
  return (number / place + (2 * (number % place) >= place ? 1 : 0)) * place;
}

uint64_t WiderMargin(const Measures& measures) {
  return std::max(measures.calls_margin_below, measures.calls_margin_above);
}

}  // namespace

Duration EstimateStep(const Run& run) {
  return run.samples_muted_functions ? run.sample_period : Duration(0);
}

std::string FormatEstimate(Duration time, Duration step) {
  const auto digits_of = [&](uint64_t ns) {
    return std::clamp(DigitCount(ns) - DigitCount(step.count()) + 1, 1, kEstimateDigits);
  };
  const uint64_t exact = time > step / kResidueOfAStep ? time.count() : 0;
  const uint64_t ns = RoundedToDigits(exact, digits_of(exact));
  // No sample at all means less than one step, so zero is written in the unit of the step.
  const int length = DigitCount(ns > 0 ? ns : step.count());
  const int thousands = std::min((length - 1) / 3, 3);
  const int decimals = ns > 0 ? std::max(digits_of(ns) - (length - 3 * thousands), 0) : 0;
  constexpr const char* kUnitNames[] = {"ns", "us", "ms", "s"};
  return fmt::format("~{:.{}f} {}", static_cast<double>(ns) / std::pow(1000, thousands), decimals,
                     kUnitNames[thousands]);
}

std::string FormatTime(Duration time, bool estimated, Duration step) {
  return estimated ? FormatEstimate(time, step) : FormatDuration(time);
}

std::string FormatCalls(const Measures& measures) {
  const uint64_t margin = WiderMargin(measures);
  if (measures.calls_unknown) {
    uint64_t least = measures.calls_low();
    if (margin > 0) least -= least % LastPlace(least, kEstimateDigits);
    return least == 0 ? "?" : "≥" + FormatCount(least);
  }
  if (!measures.estimated) return FormatCount(measures.calls);
  const int digits = margin > measures.calls / 10 ? kEstimateDigits - 1 : kEstimateDigits;
  return "~" + FormatCount(RoundedToDigits(measures.calls, digits));
}

std::string FormatInterval(const Measures& measures) {
  const uint64_t margin = WiderMargin(measures);
  if (margin == 0 || measures.calls_unknown) return "";
  if (margin >= measures.calls) {
    return fmt::format("{}–{}", FormatCount(RoundedToDigits(measures.calls_low(), 2)),
                       FormatCount(RoundedToDigits(measures.calls_high(), 2)));
  }
  const double percent = 100 * static_cast<double>(margin) / static_cast<double>(measures.calls);
  return fmt::format("±{:.{}f}%", std::max(percent, 0.1), percent < 0.95 ? 1 : 0);
}

std::string DescribeCalls(const Measures& measures) {
  if (measures.calls_unknown && measures.calls_low() == 0) return "calls not counted";
  const std::string count = FormatCalls(measures) + (measures.calls == 1 ? " call" : " calls");
  const std::string interval = FormatInterval(measures);
  return interval.empty() ? count : fmt::format("{} ({})", count, interval);
}

bool HasCount(const Measures& measures) {
  return measures.calls_high() > 0 || measures.calls_unknown;
}

Measures AllCalls(const Profile& profile) {
  Measures all;
  for (const FunctionProfile& row : profile.functions) AddOwn(all, row.measures);
  return all;
}

std::string DescribeAllCalls(const Profile& profile) {
  const Measures all = AllCalls(profile);
  if (all.calls_unknown && all.calls_low() == 0) return "uncounted calls";
  return FormatCalls(all) + (all.calls == 1 ? " call" : " calls");
}

}  // namespace bg
