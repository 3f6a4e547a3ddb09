// The simulated hosts' addresses and interfaces, as the wrappers of libc need them. Safe on any
// thread.
#pragma once

#include <cstdlib>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "session.h"

namespace simverbs::preload {

// In the subnet of some rail, whether or not a host has it. Rail 0 is 192.0.2.0/24 and
// 2001:db8::/120, and rail R is 198.18.R.0/24 and 2001:db8:R::/120.
inline bool IsSimulatedAddress(Gid ip) {
  constexpr Gid kFirstIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2};
  constexpr Gid kOtherIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 18};
  constexpr Gid kIpv6 = {0x20, 0x01, 0x0d, 0xb8};
  ip.back() = 0;
  if (ip == kFirstIpv4 || ip == kIpv6) return true;
  const uint8_t rail = std::exchange(ip[IsMappedIpv4(ip) ? 14 : 5], 0);
  if (rail == 0 || (ip != kOtherIpv4 && ip != kIpv6)) return false;
  return rail < (inside_simverbs ? connection.rails.load() : Session().fabric().rails);
}

// The last byte of a host's addresses is its number plus 1.
inline sim::NodeIndex HostWith(const Gid& simulated) { return simulated.back() - 1U; }

// Those that the process sees; none for our own code.
inline std::vector<wire::DeviceDescription> OwnDevices() {
  if (inside_simverbs) return {};
  const Session session;
  return session.fabric().devices;
}

// The one of those that has this interface.
inline std::optional<wire::DeviceDescription> DeviceWithInterface(std::string_view name) {
  if (!name.starts_with("simnet")) return std::nullopt;
  for (const wire::DeviceDescription& device : OwnDevices()) {
    if (device.interface == name) return device;
  }
  return std::nullopt;
}

inline std::optional<wire::DeviceDescription> DeviceWithInterface(unsigned index) {
  if (index < wire::kFirstInterfaceIndex) return std::nullopt;
  for (const wire::DeviceDescription& device : OwnDevices()) {
    if (device.interface_index == index) return device;
  }
  return std::nullopt;
}

// Nothing for a process that is on every host. Such a process asks the server nothing here.
inline std::optional<sim::NodeIndex> OnlyHost() {
  if (inside_simverbs || std::getenv(wire::kHostVariable) == nullptr) return std::nullopt;
  const Session session;
  if (!session.fabric().on_one_host) return std::nullopt;
  return session.fabric().devices.front().host;
}

}  // namespace simverbs::preload
