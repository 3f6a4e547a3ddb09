// A device's counters under the names that an mlx5 port has in /sys, for those that we model.
#pragma once

#include <vector>

#include "simverbs/attributes.h"
#include "simverbs/sim/counters.h"

namespace simverbs::sim {

// The standard ones, which count data in words of 4 bytes.
inline std::vector<PortCounter> StandardCounters(const Counters& counters) {
  return {{"port_xmit_packets", counters.packets_sent},
          {"port_rcv_packets", counters.packets_received},
          {"port_xmit_data", counters.bytes_sent / 4},
          {"port_rcv_data", counters.bytes_received / 4},
          {"port_xmit_discards", counters.drops}};
}

inline std::vector<PortCounter> HardwareCounters(const Counters& counters) {
  return {{"roce_adp_retrans", counters.retransmissions},
          {"local_ack_timeout_err", counters.timeouts},
          {"duplicate_request", counters.duplicates},
          {"out_of_sequence", counters.sequence_naks_sent},
          {"packet_seq_err", counters.sequence_naks_received},
          {"out_of_buffer", counters.rnr_naks_sent + counters.discards_for_no_receive},
          {"rnr_nak_retry_err", counters.rnr_naks_received}};
}

}  // namespace simverbs::sim
