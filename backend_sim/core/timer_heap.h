// Future events, ordered by (time, sequence). A timer lives inside the object that it serves and
// knows its place in the heap, so a cancelled one leaves nothing behind.
#pragma once

#include <cstdint>
#include <vector>

#include "simverbs/time.h"

namespace simverbs::sim {

struct Core;

struct Timer {
  static constexpr uint32_t kIdle = ~0U;

  // Makes the timer call `Fire(core, *object)`.
  template <auto Fire, typename T>
  void Bind(T* object) {
    owner = object;
    fire = [](Core& core, void* erased) { Fire(core, *static_cast<T*>(erased)); };
  }

  bool pending() const { return position != kIdle; }
  bool Before(const Timer& other) const {
    return when != other.when ? when < other.when : sequence < other.sequence;
  }

  Time when{};
  uint64_t sequence = 0;
  void (*fire)(Core&, void*) = nullptr;
  void* owner = nullptr;
  uint32_t position = kIdle;
};

class TimerHeap {
 public:
  Timer* first() const { return timers_.empty() ? nullptr : timers_.front(); }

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
  }

  void SiftUp(Timer& timer, uint32_t hole) {
    while (hole > 0 && timer.Before(*timers_[(hole - 1) / 2])) {
      Place(*timers_[(hole - 1) / 2], hole);
      hole = (hole - 1) / 2;
    }
    Place(timer, hole);
  }

  std::vector<Timer*> timers_;
};

}  // namespace simverbs::sim
