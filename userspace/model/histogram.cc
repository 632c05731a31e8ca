#include "userspace/model/histogram.h"

#include <algorithm>
#include <bit>

namespace bg {
namespace {

// Each power of two is cut into 32 buckets. Below 64 ns a bucket is one nanosecond.
constexpr int kBucketBits = 5;
constexpr Duration kLongestDuration{(int64_t{1} << 62) - 1};

uint32_t BucketOf(Duration duration) {
  const auto ns = static_cast<uint64_t>(duration.count());
  const int shift = std::max(static_cast<int>(std::bit_width(ns)) - kBucketBits - 1, 0);
  return (shift << kBucketBits) + (ns >> shift);
}

Duration BucketStart(uint32_t bucket) {
  const int shift = std::max(static_cast<int>(bucket >> kBucketBits) - 1, 0);
  return Duration(int64_t{bucket - (shift << kBucketBits)} << shift);
}

}  // namespace

void Histogram::Add(Duration duration, double weight) {
  if (!(weight > 0)) return;
  duration = std::clamp(duration, Duration(0), kLongestDuration);
  const uint32_t bucket = BucketOf(duration);
  if (buckets_.empty()) {
    first_bucket_ = bucket;
    min_ = duration;
  } else if (bucket < first_bucket_) {
    buckets_.insert(buckets_.begin(), first_bucket_ - bucket, 0);
    first_bucket_ = bucket;
  }
  if (bucket - first_bucket_ >= buckets_.size()) buckets_.resize(bucket - first_bucket_ + 1);
  buckets_[bucket - first_bucket_] += weight;
  count_ += weight;
  min_ = std::min(min_, duration);
  max_ = std::max(max_, duration);
}

void Histogram::Merge(const Histogram& other, double weight) {
  for (size_t i = 0; i < other.buckets_.size(); ++i) {
    Add(std::max(BucketStart(other.first_bucket_ + i), other.min_), weight * other.buckets_[i]);
  }
  max_ = std::max(max_, other.max_);
}

Duration Histogram::Quantile(double fraction) const {
  if (fraction <= 0) return min_;
  // The margin keeps 0.07 * 100, which is a little over 7, at rank 7.
  const double rank = fraction * count_ * (1 - 1e-12);
  double seen = 0;
  for (size_t i = 0; i + 1 < buckets_.size(); ++i) {
    seen += buckets_[i];
    if (seen < rank) continue;
    const Duration from = BucketStart(first_bucket_ + i);
    return std::clamp(from + (BucketStart(first_bucket_ + i + 1) - from) / 2, min_, max_);
  }
  return max_;
}

std::vector<Histogram::Bucket> Histogram::PowersOfTwo() const {
  std::vector<Bucket> powers;
  for (size_t i = 0; i < buckets_.size(); ++i) {
    const auto from =
        Duration(std::bit_floor(static_cast<uint64_t>(BucketStart(first_bucket_ + i).count())));
    if (powers.empty() || powers.back().from != from) {
      powers.push_back({.from = from, .until = std::max(from * 2, Duration(1)), .count = 0});
    }
    powers.back().count += buckets_[i];
  }
  return powers;
}

std::vector<Histogram::Bucket> Histogram::Coarsened(size_t most) const {
  const size_t joined = (buckets_.size() + most - 1) / most;
  std::vector<Bucket> coarse;
  for (size_t i = 0; i < buckets_.size(); ++i) {
    if (i % joined == 0) coarse.push_back({.from = BucketStart(first_bucket_ + i)});
    coarse.back().until = BucketStart(first_bucket_ + i + 1);
    coarse.back().count += buckets_[i];
  }
  return coarse;
}

}  // namespace bg
