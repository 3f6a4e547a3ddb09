// Timers that are never cancelled and are due within microseconds, as packets between switches are.
// It has a slot for each nanosecond, so its cost does not depend on how many timers it holds.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>

#include "simverbs/core/timer.h"

namespace simverbs::sim {

class TimerWheel {
 public:
  static constexpr Duration kHorizon{64 * 64};

  Time earliest() const { return earliest_; }
  // It must not be empty.
  Timer& first() const { return *(*slots_)[SlotOf(earliest_)].first; }

  // `timer` has the highest sequence so far, and is due within kHorizon.
  void Insert(Timer& timer) {
    if (slots_ == nullptr) slots_ = std::make_unique_for_overwrite<Slots>();
    const uint32_t index = SlotOf(timer.when);
    Slot& slot = (*slots_)[index];
    const bool is_in_use = (in_use_[index / 64] & Bit(index % 64)) != 0;
    (is_in_use ? slot.last->next : slot.first) = &timer;
    slot.last = &timer;
    timer.position = 0;
    in_use_[index / 64] |= Bit(index % 64);
    words_in_use_ |= Bit(index / 64);
    if (timer.when < earliest_) earliest_ = timer.when;
  }

  void PopFirst() {
    const uint32_t index = SlotOf(earliest_);
    Slot& slot = (*slots_)[index];
    slot.first->position = Timer::kIdle;
    if (slot.first != slot.last) {
      slot.first = slot.first->next;
      return;
    }
    in_use_[index / 64] &= ~Bit(index % 64);
    if (in_use_[index / 64] == 0) words_in_use_ &= ~Bit(index / 64);
    earliest_ = words_in_use_ == 0 ? kNever : (*slots_)[NextInUse(index)].first->when;
  }

 private:
  // Its pointers mean something only while its bit is set.
  struct Slot {
    Timer* first;
    Timer* last;
  };
  using Slots = std::array<Slot, kHorizon.count()>;

  static constexpr uint64_t Bit(uint32_t place) { return uint64_t{1} << place; }
  static uint32_t SlotOf(Time time) {
    return static_cast<uint32_t>(static_cast<uint64_t>(time.count()) % kHorizon.count());
  }
  static uint32_t LowestBitOf(uint64_t word) {
    return static_cast<uint32_t>(std::countr_zero(word));
  }

  // Going round from `index`. Some slot must be in use.
  uint32_t NextInUse(uint32_t index) const {
    if (const uint64_t later = in_use_[index / 64] >> (index % 64))
      return index + LowestBitOf(later);
    const uint32_t start = (index / 64 + 1) % 64;
    const uint32_t word =
        (start + LowestBitOf(std::rotr(words_in_use_, static_cast<int>(start)))) % 64;
    return word * 64 + LowestBitOf(in_use_[word]);
  }

  Time earliest_ = kNever;
  uint64_t words_in_use_ = 0;
  std::array<uint64_t, 64> in_use_{};
  std::unique_ptr<Slots> slots_;
};

}  // namespace simverbs::sim
