// A device's counters under the names that Linux gives them, for those that we model.
#pragma once

#include <chrono>
#include <vector>

#include "simverbs/attributes.h"
#include "simverbs/core/views.h"

namespace simverbs::sim {

inline uint64_t WholeMicroseconds(Duration time) {
  return static_cast<uint64_t>(std::chrono::duration_cast<std::chrono::microseconds>(time).count());
}

// The standard ones, which count data in words of 4 bytes. The ticks of port_xmit_wait are as long
// as a vendor likes, and ours are microseconds.
inline std::vector<PortCounter> StandardCounters(const DeviceView& device) {
  const Counters& counters = device.port.counters;
  return {{"port_xmit_packets", counters.packets_sent},
          {"port_rcv_packets", counters.packets_received},
          {"port_xmit_data", counters.bytes_sent / 4},
          {"port_rcv_data", counters.bytes_received / 4},
          {"port_xmit_discards", counters.drops},
          {"port_xmit_wait", device.is_roce() ? 0 : WholeMicroseconds(counters.paused)},
          {"link_downed", counters.link_downs}};
}

// Real drivers show those of pauses through ethtool. Their names are mlx4's, which has the sums
// over all priorities.
inline std::vector<PortCounter> CongestionCounters(const Counters& counters) {
  return {{"np_ecn_marked_roce_packets", counters.marked_packets_received},
          {"np_cnp_sent", counters.cnps_sent},
          {"rp_cnp_handled", counters.cnps_handled},
          {"rx_pause", counters.pause_frames_received},
          {"rx_pause_duration", WholeMicroseconds(counters.paused)},
          {"tx_pause", counters.pause_frames_sent},
          {"tx_pause_duration", WholeMicroseconds(counters.pausing)},
          {"rx_discards_phy", counters.buffer_overflows}};
}

// What the driver of the device's profile shows, in hw_counters and through ethtool.
std::vector<PortCounter> DriverCounters(const DeviceView& device);
// For hw_counters under simverbs-run: the generic profile's, which a script can read on any device,
// and the driver's.
std::vector<PortCounter> HardwareCounters(const DeviceView& device);

}  // namespace simverbs::sim
