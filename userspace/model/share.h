// A share of something, as a random sample of it tells.
#pragma once

#include <algorithm>
#include <cmath>

namespace bg {

// A 95% interval reaches this many standard deviations each way.
inline constexpr double kZScore = 1.96;

// Unless it is set otherwise, it is the whole, and certain.
struct Share {
  double value = 1;
  double low = 1;
  double high = 1;
};

// With Wilson's interval, which holds also for shares near 0 and 1 and for few samples.
inline Share SampledShare(double value, double samples) {
  const double spread = kZScore * kZScore / std::max(samples, 1.0);
  const double middle = (value + spread / 2) / (1 + spread);
  const double reach = std::sqrt(spread * value * (1 - value) + spread * spread / 4) / (1 + spread);
  return {value, std::clamp(middle - reach, 0.0, value), std::clamp(middle + reach, value, 1.0)};
}

}  // namespace bg
