// The pause frames that have gone one way on a cable, and how long its traffic was held up.
//
// A frame asks for at most 65535 quanta of 512 bit times, so a port repeats it for as long as it
// wants the pause. The repeats are counted, and are no events: a fabric in which everything is
// paused for ever is then one in which nothing is left to happen.
#pragma once

#include <algorithm>
#include <cstdint>

#include "simverbs/time.h"

namespace simverbs::sim {

class PauseTally {
 public:
  // A frame is repeated when half of its time is over.
  explicit PauseTally(uint64_t bits_per_second)
      : repeat_(std::max<uint64_t>(uint64_t{65535} * 256 * 1'000'000'000 / bits_per_second, 1)) {}

  void NoteFrame(Time now, bool leaves_a_pause) {
    frames_ = FramesAt(now) + 1;
    repeated_since_ = leaves_a_pause ? now : kNever;
  }

  void NoteState(Time now, bool is_paused) {
    time_ = TimeAt(now);
    paused_since_ = is_paused ? now : kNever;
  }

  uint64_t FramesAt(Time now) const {
    if (repeated_since_ == kNever) return frames_;
    return frames_ + static_cast<uint64_t>((now - repeated_since_) / repeat_);
  }

  Duration TimeAt(Time now) const {
    return paused_since_ == kNever ? time_ : time_ + (now - paused_since_);
  }

 private:
  const Duration repeat_;
  uint64_t frames_ = 0;
  Time repeated_since_ = kNever;
  Duration time_{};
  Time paused_since_ = kNever;
};

}  // namespace simverbs::sim
