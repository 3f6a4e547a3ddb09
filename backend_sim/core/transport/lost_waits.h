// Core::SkipRetryWaits: a sender whose packet will never be answered is made to try again soon,
// which saves real time where virtual time follows the wall clock.
#pragma once

#include <chrono>

#include "state.h"

namespace simverbs::sim {

// Longer than the outages that a search counts as brief, so that one retry outlasts any of those.
inline constexpr Duration kHurriedRetryWait = std::chrono::milliseconds(25);

// Called for a packet that was lost, or that nothing will ever take.
void HurryRetryOf(State& core, const Packet& packet);

}  // namespace simverbs::sim
