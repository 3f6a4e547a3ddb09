// The distribution of any number of times, in at most 16 KiB. The minimum, mean and maximum are
// exact; percentiles are within 1.6%. A plain value.
#pragma once

#include <cstdint>
#include <vector>

#include "simverbs/time.h"

namespace simverbs::protocol {

class Histogram {
 public:
  struct Bucket {
    Duration from{};
    Duration to{};  // Exclusive.
    uint64_t count = 0;
  };

  void Add(Duration time);
  void Merge(const Histogram& other);

  // The times are 0 while the count is.
  uint64_t count() const { return count_; }
  Duration min() const { return count_ != 0 ? min_ : Duration::zero(); }
  Duration max() const { return max_; }
  Duration mean() const;
  // 500 is the median, 999 is p99.9.
  Duration Percentile(uint32_t per_mille) const;
  // Those that are not empty, in order.
  std::vector<Bucket> Buckets() const;

 private:
  std::vector<uint64_t> counts_;
  uint64_t count_ = 0;
  double sum_ns_ = 0;
  Duration min_ = Duration::max();
  Duration max_{};
};

}  // namespace simverbs::protocol
