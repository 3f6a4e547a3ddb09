// Where no scheduler can preempt a thread between its last poll and the arming of its CQ, the
// arming itself can come late: the front end lets the rest of the world go on until there is a
// completion. That costs a correct program nothing but time, and makes a careless one sleep for
// ever.
#pragma once

#include <cstdint>

#include "simverbs/core/random.h"

namespace simverbs::sim {

// Says which arms are late: if the seed is even, one in `odds` of the first few.
class LateArms {
 public:
  LateArms() = default;
  LateArms(uint64_t seed, uint32_t odds)
      : random_(seed, Stream::kSlowArm, 0), odds_(odds), left_(seed % 2 == 0 ? kArms : 0) {}

  bool IsNextLate() {
    if (left_ == 0) return false;
    --left_;
    return random_.Below(odds_) == 0;
  }

 private:
  static constexpr uint32_t kArms = 64;

  Random random_;
  uint32_t odds_ = 1;
  uint32_t left_ = 0;
};

}  // namespace simverbs::sim
