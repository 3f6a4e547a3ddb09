#include "hca/dcqcn.h"

#include <algorithm>

namespace simverbs::sim {

RateLimiter::RateLimiter(const DcqcnConfig& config, uint64_t line_bits_per_second, Time now)
    : config_(config),
      line_rate_(line_bits_per_second),
      rate_(line_rate_),
      target_(line_rate_),
      alpha_due_(now + config.alpha_timer),
      increase_due_(now + config.rate_timer) {}

void RateLimiter::OnCnp(Time now) {
  RunTimers(now);
  target_ = rate_;
  const uint64_t cut = rate_ / (2 * kOne) * alpha_ + rate_ % (2 * kOne) * alpha_ / (2 * kOne);
  rate_ = std::max(rate_ - cut, std::min(config_.least_bits_per_second, line_rate_));
  alpha_ += (kOne - alpha_) / config_.inverse_gain;
  alpha_due_ = now + config_.alpha_timer;
  increase_due_ = now + config_.rate_timer;
  bytes_counted_ = timer_steps_ = byte_steps_ = 0;
}

Time RateLimiter::OnSent(Time now, uint32_t bytes) {
  RunTimers(now);
  if (!is_limiting()) return now;
  const Duration gap((uint64_t{bytes} * 8'000'000'000 + rate_ / 2) / rate_);
  next_send_ = std::max(next_send_, now) + gap;
  for (bytes_counted_ += bytes; bytes_counted_ >= config_.byte_counter;
       bytes_counted_ -= config_.byte_counter) {
    ++byte_steps_;
    Increase();
  }
  return next_send_;
}

// However long it has been, each loop ends once it has nothing left to change.
void RateLimiter::RunTimers(Time now) {
  for (; alpha_due_ <= now && alpha_ != 0; alpha_due_ += config_.alpha_timer)
    alpha_ -= (alpha_ + config_.inverse_gain - 1) / config_.inverse_gain;
  for (; increase_due_ <= now && is_limiting(); increase_due_ += config_.rate_timer) {
    ++timer_steps_;
    Increase();
  }
}

void RateLimiter::Increase() {
  const auto [fewer, more] = std::minmax(timer_steps_, byte_steps_);
  if (fewer > config_.fast_recovery_steps) {
    target_ += (fewer - config_.fast_recovery_steps) * config_.hyper_bits_per_second;
  } else if (more > config_.fast_recovery_steps) {
    target_ += config_.additive_bits_per_second;
  }
  target_ = std::min(target_, line_rate_);
  rate_ += (target_ - rate_ + 1) / 2;
}

}  // namespace simverbs::sim
