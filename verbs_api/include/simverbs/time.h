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

// The exact value in the largest unit that divides it: "40us", "1500ms".
std::string FormatDuration(Duration duration);

}  // namespace simverbs
