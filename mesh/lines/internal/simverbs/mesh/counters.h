// What a port's counters say, whichever driver has named them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/attributes.h"

namespace simverbs::mesh {

enum class Signal {
  kPausesSent,
  kPausesReceived,
  kMicrosecondsPausing,
  kMicrosecondsPaused,
  kLongPausesSent,
  kCnpsSent,
  kCnpsHandled,
  kRetransmissions,
  kSequenceNaks,   // It was told of a gap in what it sent.
  kLostFromIt,     // The port has discarded packets on their way out, or was told of a gap.
  kLostToIt,       // It has discarded some on their way in, or has seen a gap.
  kOverflows,      // It had no room for some.
  kTransmitWaits,  // The ticks for which an InfiniBand port had no credits.
  kLinkErrors,
  kErrors,  // All but pauses and CNPs, which are how a healthy fabric shares.
};

bool Indicates(std::string_view counter, Signal signal);
// The largest of those that tell it, as one event often moves several.
uint64_t ValueOf(std::span<const PortCounter> counters, Signal signal);
// "symbol_error +50000, link_downed +3", for those that tell it.
std::string Listed(std::span<const PortCounter> counters, Signal signal, const char* sign = "+");
// Adds by name, and keeps `sums` in the order of the names.
void AddUp(std::vector<PortCounter>& sums, std::span<const PortCounter> more);
// Takes up to so many from the front of `counters`.
std::vector<PortCounter> TakeSome(std::vector<PortCounter>& counters, size_t most);

}  // namespace simverbs::mesh
