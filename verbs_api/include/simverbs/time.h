// Time as a backend tells it. Plain values, safe on any thread.
#pragma once

#include <chrono>
#include <string>

namespace simverbs {

using Duration = std::chrono::nanoseconds;

// Time since the backend's start: monotonic on hardware, virtual in the simulator.
using Time = std::chrono::nanoseconds;

// The deadline of something that may wait for ever.
inline constexpr Time kNever = Time::max();

// `time` plus `wait`, or kNever where that is too far off to count.
constexpr Time After(Time time, Duration wait) {
  return time > Time::zero() && wait >= kNever - time ? kNever : time + wait;
}

// The exact value in the largest unit that divides it: "40us", "1500ms".
std::string FormatDuration(Duration duration);

}  // namespace simverbs
