#include "nic_info.h"

#include <algorithm>
#include <vector>

#include "simverbs/mesh/counters.h"
#include "simverbs/protocol/counter_table.h"

namespace simverbs::mesh {
namespace {

Device* DeviceOf(Backend& backend, const RouteInfo& route) {
  for (Device* device : backend.Devices().value_or(std::vector<Device*>())) {
    if (device->info().name == route.device) return device;
  }
  return nullptr;
}

double GbpsOf(const PortHardware& hardware) {
  return static_cast<double>(hardware.bits_per_second) / 1e9;
}

}  // namespace

double LinkGbpsOf(Backend& backend, const RouteInfo& route) {
  Device* const device = DeviceOf(backend, route);
  return device != nullptr ? GbpsOf(device->QueryHardware(route.port)) : 0;
}

NicInfo DescribeNic(const Cluster& cluster, const Settings& settings, Nic nic, Backend& backend,
                    const RouteInfo& route) {
  NicInfo info{.address = cluster.AddressText(nic),
               .switch_name = cluster.switch_name(nic),
               .device = route.device,
               .port = route.port,
               .tos = settings.ping.tos.value_or(0)};
  Device* const device = DeviceOf(backend, route);
  if (device == nullptr) return info;
  const PortInfo port = device->QueryPort(route.port).value_or(PortInfo{});
  const PortHardware hardware = device->QueryHardware(route.port);
  info.is_infiniband = port.link_layer == LinkLayer::kInfiniBand;
  // What a port that is down says of its link means nothing.
  if (port.state == PortState::kActive) {
    info.link_gbps = GbpsOf(hardware);
    info.mtu_bytes = port.mtu_bytes;
  }
  info.pcie = hardware.pcie.value_or(PcieLink{});
  info.best_pcie = hardware.best_pcie.value_or(PcieLink{});
  info.firmware = hardware.firmware;
  const CountersByOrigin counters = device->QueryCountersByOrigin(route.port);
  for (const auto& [name, value] : protocol::KnownCounters(counters)) {
    info.counts_pauses |= Indicates(name, Signal::kPausesReceived);
    // A card that does both shows the counter for iWARP too, whose congestion control is TCP's.
    info.counts_cnps |= Indicates(name, Signal::kCnpsSent) && !device->info().iwarp;
    if (value != 0 && Indicates(name, Signal::kLinkErrors) &&
        info.old_errors.size() < kMostCountersInALine)
      info.old_errors.push_back({name, value});
  }
  // A card counts the errors of an Ethernet link only on its interface.
  info.hides_link_errors =
      hardware.pcie && !info.is_infiniband &&
      std::ranges::none_of(counters.of_interfaces, [](const PortCounter& counter) {
        return Indicates(counter.name, Signal::kLinkErrors);
      });
  return info;
}

}  // namespace simverbs::mesh
