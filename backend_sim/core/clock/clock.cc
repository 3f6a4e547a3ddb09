#include "clock/clock.h"

#include <algorithm>

namespace simverbs::sim {

[[gnu::noinline]] void Clock::Schedule(Timer& timer, Time when) {
  timeouts_.Cancel(timer);
  timer.when = when;
  timer.sequence = next_sequence_++;
  timeouts_.Insert(timer);
}

[[gnu::noinline]] bool Clock::RunEitherNext(Time limit) {
  Timer* timeout = timeouts_.first();
  const bool timeout_is_first = timeout != nullptr && timeout->Before(traffic_.first());
  Timer& next = timeout_is_first ? *timeout : traffic_.first();
  if (next.when > limit || next.when == kNever) return false;
  if (timeout_is_first) {
    timeouts_.Cancel(next);
  } else {
    traffic_.PopFirst();
  }
  Fire(next);
  return true;
}

void Clock::RunUntil(Time time) {
  while (RunNextEvent(time)) {
  }
  now_ = std::max(now_, time);
}

}  // namespace simverbs::sim
