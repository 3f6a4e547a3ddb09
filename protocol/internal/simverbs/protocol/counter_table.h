// What the drivers' counters mean, for those that tell of trouble. Safe on any thread.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "simverbs/attributes.h"

namespace simverbs::protocol {

enum class Meaning {
  kRetransmissions,
  kSequenceNaksReceived,  // Each makes the port send again.
  kGapsSeen,
  kDuplicates,
  kRnrs,
  kDiscardsOut,
  kDiscardsIn,
  kOverflows,  // Discards on the way in, for want of room in the adapter.
  kLinkErrors,
  kAdapterErrors,
  // The rest are no errors. They are how a healthy fabric shares its links.
  kCongestionMarks,
  kCnpsSent,
  kCnpsHandled,
  kPausesSent,
  kPausesReceived,
  kMicrosecondsPausing,
  kMicrosecondsPaused,
  kLongPausesSent,  // The adapter's own watchdog has seen it pause its switch for long.
  kTransmitWaits,
};

constexpr bool IsError(Meaning meaning) { return meaning < Meaning::kCongestionMarks; }
constexpr bool IsRetransmission(std::optional<Meaning> meaning) {
  return meaning == Meaning::kRetransmissions || meaning == Meaning::kSequenceNaksReceived;
}

// The broad kind, for a report: "retransmissions", "pauses".
std::string_view KindOf(Meaning meaning);

// Those that have a meaning, by name, with those of one name added up. An interface's counter does
// not take the meaning of an RDMA device's that has its name, so from here on a name is enough.
std::map<std::string, uint64_t> KnownCounters(const CountersByOrigin& counters);

// Nothing for a counter that tells of no trouble, or that is not known.
std::optional<Meaning> MeaningOf(std::string_view counter);

}  // namespace simverbs::protocol
