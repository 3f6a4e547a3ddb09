#include "clock/clock.h"

#include <algorithm>

namespace simverbs::sim {

[[gnu::noinline]] void Clock::Schedule(Timer& timer, Time when) {
  timeouts_.Cancel(timer);
  timer.when = when;
  timer.sequence = next_sequence_++;
  timeouts_.Insert(timer);
}

[[gnu::noinline]] bool Clock::RunAnyNext(Time limit) {
  Timer* const in_line = &traffic_.first();
  Timer* const timeout = timeouts_.first();
  Timer* next = in_line;
  if (hops_.earliest() != kNever && hops_.first().Before(*next)) next = &hops_.first();
  if (timeout != nullptr && timeout->Before(*next)) next = timeout;
  if (next->when > limit || next->when == kNever) return false;
  if (next == timeout) {
    timeouts_.Cancel(*next);
  } else if (next == in_line) {
    traffic_.PopFirst();
  } else {
    hops_.PopFirst();
  }
  Fire(*next);
  return true;
}

void Clock::RunUntil(Time time) {
  while (RunNextEvent(time)) {
  }
  now_ = std::max(now_, time);
}

}  // namespace simverbs::sim
