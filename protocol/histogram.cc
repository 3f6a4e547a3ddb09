#include "simverbs/protocol/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace simverbs::protocol {
namespace {

// Each doubling is cut into 32 buckets.
constexpr int kStepBits = 5;

size_t BucketOf(uint64_t ns) {
  const int shift = std::max(static_cast<int>(std::bit_width(ns)) - kStepBits - 1, 0);
  return (static_cast<size_t>(shift) << kStepBits) + (ns >> shift);
}

Duration StartOf(size_t bucket) {
  const size_t shift = std::max<size_t>(bucket >> kStepBits, 1) - 1;
  return Duration(std::min<uint64_t>((bucket - (shift << kStepBits)) << shift, INT64_MAX));
}

}  // namespace

void Histogram::Add(Duration time) {
  time = std::max(time, Duration::zero());
  const size_t bucket = BucketOf(static_cast<uint64_t>(time.count()));
  if (bucket >= counts_.size()) counts_.resize(bucket + 1);
  ++counts_[bucket];
  ++count_;
  sum_ns_ += static_cast<double>(time.count());
  min_ = std::min(min_, time);
  max_ = std::max(max_, time);
}

void Histogram::Merge(const Histogram& other) {
  counts_.resize(std::max(counts_.size(), other.counts_.size()));
  for (size_t i = 0; i < other.counts_.size(); ++i) counts_[i] += other.counts_[i];
  count_ += other.count_;
  sum_ns_ += other.sum_ns_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
}

Duration Histogram::mean() const {
  return Duration(count_ != 0 ? std::llround(sum_ns_ / static_cast<double>(count_)) : 0);
}

Duration Histogram::Percentile(uint32_t per_mille) const {
  const uint64_t rank = std::max<uint64_t>((count_ * per_mille + 999) / 1000, 1);
  uint64_t seen = 0;
  for (size_t i = 0; i < counts_.size() && rank < count_; ++i) {
    seen += counts_[i];
    if (seen >= rank) return std::clamp(StartOf(i) + (StartOf(i + 1) - StartOf(i)) / 2, min_, max_);
  }
  return max_;
}

std::vector<Histogram::Bucket> Histogram::Buckets() const {
  std::vector<Bucket> buckets;
  for (size_t i = 0; i < counts_.size(); ++i) {
    if (counts_[i] != 0) buckets.push_back({StartOf(i), StartOf(i + 1), counts_[i]});
  }
  return buckets;
}

}  // namespace simverbs::protocol
