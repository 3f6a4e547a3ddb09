// Virtual time and the queue of future events, which run in order of (time, sequence).
#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>

#include "clock/timer_heap.h"
#include "clock/timer_wheel.h"

namespace simverbs::sim {

class Clock {
 public:
  const Time& now() const { return now_; }
  Time NextEventTime() const {
    return std::min({traffic_.first().when, hops_.earliest(), timeouts_.earliest()});
  }

  // Sets or moves a timer.
  void Schedule(Timer& timer, Time when);
  void Cancel(Timer& timer) { timeouts_.Cancel(timer); }

  // Sets a timer that is not pending, and will be neither moved nor cancelled.
  void ScheduleTraffic(Timer& timer, Time when) {
    assert(!timer.pending() && when >= now_);
    timer.when = when;
    timer.sequence = next_sequence_++;
    if (!traffic_.TryInsert(timer)) Schedule(timer, when);
  }
  // The same for a fabric of switches, whose many links are in no order.
  void ScheduleHop(Timer& timer, Time when) {
    assert(!timer.pending() && when >= now_);
    if (when - now_ >= TimerWheel::kHorizon) return Schedule(timer, when);
    timer.when = when;
    timer.sequence = next_sequence_++;
    hops_.Insert(timer);
  }

  // Runs the next event if it is due by `limit`.
  bool RunNextEvent(Time limit) {
    Timer& next = traffic_.first();
    if (next.when >= timeouts_.earliest() || next.when >= hops_.earliest())
      return RunAnyNext(limit);
    if (next.when > limit) return false;
    traffic_.PopFirst();
    Fire(next);
    return true;
  }

  void RunUntil(Time time);

 private:
  bool RunAnyNext(Time limit);

  void Fire(Timer& timer) {
    now_ = timer.when;
    timer.fire(timer.owner);
  }

  Time now_{};
  uint64_t next_sequence_ = 0;
  // Timeouts are many and rarely due, so they are kept out of the way of packets.
  TimerLine traffic_;
  TimerHeap timeouts_;
  TimerWheel hops_;
};

}  // namespace simverbs::sim
