// DCQCN's reaction point: the rate of one queue pair, as in section 3.1 of Zhu et al., "Congestion
// Control for Large-Scale RDMA Deployments" (SIGCOMM 2015).
//
//   a CNP                         target = rate;  rate *= 1 - alpha/2;  alpha += g * (1 - alpha)
//   alpha's timer, with no CNP    alpha *= 1 - g
//   rate's timer or byte counter  rate = (rate + target) / 2
//
// Once either of the last two has run out more than F times since the CNP, the target first rises
// by the additive step; once both have, by a growing multiple of the hyper step.
//
// The timers are no events. What they would have done is made up for when the rate is next needed.
#pragma once

#include <cstdint>

#include "simverbs/sim/switch.h"

namespace simverbs::sim {

class RateLimiter {
 public:
  // `config` must outlive it.
  RateLimiter(const DcqcnConfig& config, uint64_t line_bits_per_second, Time now);

  void OnCnp(Time now);
  // So many bytes start to leave. Returns when the next may.
  Time OnSent(Time now, uint32_t bytes);

  uint64_t bits_per_second() const { return rate_; }
  bool is_limiting() const { return rate_ < line_rate_; }

 private:
  static constexpr uint64_t kOne = 1 << 16;  // Alpha's unit.

  void RunTimers(Time now);
  void Increase();

  const DcqcnConfig& config_;
  const uint64_t line_rate_;
  uint64_t rate_;
  uint64_t target_;
  uint64_t alpha_ = kOne;
  Time alpha_due_;
  Time increase_due_;
  uint64_t bytes_counted_ = 0;
  uint64_t timer_steps_ = 0;
  uint64_t byte_steps_ = 0;
  Time next_send_{};
};

}  // namespace simverbs::sim
