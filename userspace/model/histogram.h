#pragma once

#include <cstdint>
#include <vector>

#include "userspace/base/units.h"

namespace bg {

// Durations in buckets that are about 3% wide. Its size depends on their range, not their number.
class Histogram {
 public:
  struct Bucket {
    Duration from;   // Inclusive.
    Duration until;  // Exclusive.
    double count;
  };

  void Add(Duration duration, double weight = 1);
  void Merge(const Histogram& other, double weight = 1);

  double count() const { return count_; }
  // Exact. Zero if it is empty.
  Duration min() const { return min_; }
  Duration max() const { return max_; }
  // The nearest-rank quantile, to the width of a bucket and always between min and max.
  Duration Quantile(double fraction) const;
  // One bucket for each power of two from min to max, for drawing.
  std::vector<Bucket> PowersOfTwo() const;
  // From min to max on a logarithmic scale, in at most `most` buckets.
  std::vector<Bucket> Coarsened(size_t most) const;

 private:
  std::vector<double> buckets_;
  uint32_t first_bucket_ = 0;
  double count_ = 0;
  Duration min_{};
  Duration max_{};
};

}  // namespace bg
