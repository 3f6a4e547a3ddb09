// All NICs run their bandwidth tests at once, so ECMP puts some of them on the same uplink, even in
// a fabric that has room for all. A pair with a low rate is therefore tested again, and its best
// rate counts. Retests are short and come at random times, so they seldom meet. Each has the source
// port of the first test, and with it the same path, so a slow link stays slow.
//
// This chooses the retests of one NIC's row. It does no I/O.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <random>
#include <vector>

#include "probe.h"

namespace simverbs::mesh {

class Retests {
 public:
  struct Next {
    Job job{};
    Time start{};
  };

  // `wanted_gbps` is the rate that needs no retest, and `longest` how long all retests may take.
  Retests(double wanted_gbps, Duration longest, uint32_t seed)
      : wanted_gbps_(wanted_gbps), longest_(longest), random_(seed) {}

  // After each test or retest. `gbps` is the pair's best so far. It returns whether the pair's
  // result must wait; it then comes back from TakeSettled or TakeNext.
  bool Hold(const Probe& test, double gbps);

  bool IsTimeUp(Time now) const { return now >= ends_; }

  // These are for when no test of the row is under way or queued.
  std::vector<Nic> TakeSettled(Time now);
  std::optional<Next> TakeNext(Time now);

 private:
  struct HeldPair {
    Job retest{};
    double gbps = 0;
    Duration length{};  // For how long a retest will write.
  };

  const double wanted_gbps_;
  const Duration longest_;
  std::minstd_rand random_;
  double best_gbps_ = 0;
  uint32_t retests_taken_ = 0;
  Time ends_ = kNever;
  std::deque<HeldPair> held_;
};

}  // namespace simverbs::mesh
