// What a simulated host's port has seen since its start. A plain value.
#pragma once

#include <cstdint>

#include "simverbs/time.h"

namespace simverbs::sim {

struct Counters {
  // All packets, the connection manager's too. Bytes are those of the IP packets.
  uint64_t packets_sent = 0;
  uint64_t packets_received = 0;
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;

  uint64_t retransmissions = 0;  // Request packets that were sent again.
  uint64_t timeouts = 0;         // Of the ACK timer.
  uint64_t duplicates = 0;       // Request packets that had come before.
  uint64_t sequence_naks_sent = 0;
  uint64_t sequence_naks_received = 0;
  uint64_t rnr_naks_sent = 0;
  uint64_t rnr_naks_received = 0;

  uint64_t drops = 0;                    // Packets that it sent and that never arrived.
  uint64_t discards = 0;                 // Packets that arrived and that no queue pair would take.
  uint64_t cq_overruns = 0;              // Those that the program caused, and no fault.
  uint64_t discards_for_no_receive = 0;  // The UC and UD messages that found no receive posted.
  uint64_t link_downs = 0;

  // These move only on a fabric of switches.
  uint64_t marked_packets_received = 0;
  uint64_t cnps_sent = 0;
  uint64_t cnps_handled = 0;
  uint64_t pause_frames_sent = 0;
  uint64_t pause_frames_received = 0;
  Duration pausing{};             // For how long it has held its switch up, in any priority.
  Duration paused{};              // For how long it has been held up, on InfiniBand by credits.
  uint64_t buffer_overflows = 0;  // Packets that came while it was slow, and found no room.
};

}  // namespace simverbs::sim
