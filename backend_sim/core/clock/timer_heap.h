// Two queues of timers, both ordered by (time, sequence).
#pragma once

#include <vector>

#include "simverbs/core/timer.h"

namespace simverbs::sim {

class TimerHeap {
 public:
  Timer* first() const { return timers_.empty() ? nullptr : timers_.front(); }
  Time earliest() const { return earliest_; }

  void Insert(Timer& timer) {
    timers_.push_back(&timer);
    SiftUp(timer, static_cast<uint32_t>(timers_.size() - 1));
  }

  void Cancel(Timer& timer) {
    if (!timer.pending()) return;
    uint32_t hole = timer.position;
    timer.position = Timer::kIdle;
    Timer& last = *timers_.back();
    timers_.pop_back();
    if (timers_.empty()) earliest_ = kNever;
    if (&last == &timer) return;
    const auto size = static_cast<uint32_t>(timers_.size());
    for (uint32_t child = 2 * hole + 1; child < size; child = 2 * hole + 1) {
      if (child + 1 < size && timers_[child + 1]->Before(*timers_[child])) ++child;
      if (!timers_[child]->Before(last)) break;
      Place(*timers_[child], hole);
      hole = child;
    }
    SiftUp(last, hole);
  }

 private:
  void Place(Timer& timer, uint32_t position) {
    timers_[position] = &timer;
    timer.position = position;
    if (position == 0) earliest_ = timer.when;
  }

  void SiftUp(Timer& timer, uint32_t hole) {
    while (hole > 0 && timer.Before(*timers_[(hole - 1) / 2])) {
      Place(*timers_[(hole - 1) / 2], hole);
      hole = (hole - 1) / 2;
    }
    Place(timer, hole);
  }

  std::vector<Timer*> timers_;
  Time earliest_ = kNever;
};

// Timers that are never cancelled and mostly come in order, as packets do: a sorted list that
// takes a timer only where that is cheap, at its end or near its front.
class TimerLine {
 public:
  TimerLine() = default;
  TimerLine(const TimerLine&) = delete;
  TimerLine& operator=(const TimerLine&) = delete;

  // If the line is empty, a timer that is never due.
  Timer& first() const { return *end_.next; }

  // `timer` has the highest sequence so far.
  bool TryInsert(Timer& timer) {
    Timer* before = last_;
    if (before == &end_ || before->when <= timer.when) {
      last_ = &timer;
    } else {
      before = &end_;
      for (int steps = 0; before->next->when <= timer.when; before = before->next) {
        if (++steps == kMaxSteps) return false;
      }
    }
    timer.next = before->next;
    timer.position = 0;
    before->next = &timer;
    return true;
  }

  void PopFirst() {
    Timer& timer = first();
    end_.next = timer.next;
    timer.position = Timer::kIdle;
    if (last_ == &timer) last_ = &end_;
  }

 private:
  static constexpr int kMaxSteps = 8;

  Timer end_{.when = kNever, .next = &end_};
  Timer* last_ = &end_;
};

}  // namespace simverbs::sim
