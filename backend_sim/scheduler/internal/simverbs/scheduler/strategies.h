// Draws the schedules that a search tries. Safe on any thread.
#pragma once

#include <array>
#include <chrono>
#include <span>
#include <string_view>

#include "simverbs/core/random.h"
#include "simverbs/scheduler/schedule.h"

namespace simverbs::scheduler {

enum class Strategy {
  // Random ranks, and a few points at which a party falls behind all others: the PCT algorithm of
  // Burckhardt et al., ASPLOS 2010.
  kPriorities,
  // One party stands still for long at many of its points, as in rr's chaos mode.
  kStarvation,
  // Many short waits, anywhere.
  kUniform,
};

inline constexpr std::array kStrategies = {Strategy::kPriorities, Strategy::kStarvation,
                                           Strategy::kUniform};

std::string_view Name(Strategy strategy);

// A busy machine keeps a thread waiting for as long. An adapter's waits stay well below the usual
// ACK timeouts.
inline constexpr Duration kLongestWaitOfAThread = std::chrono::milliseconds(20);
inline constexpr Duration kLongestWaitOfAnAdapter = std::chrono::milliseconds(1);

// `points` are those of a run in the plain order.
Schedule DrawSchedule(Strategy strategy, std::span<const PointCount> points, sim::Random& random);

}  // namespace simverbs::scheduler
