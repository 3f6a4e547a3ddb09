// The simulated hosts' addresses and interfaces, as the wrappers of libc need them. Safe on any
// thread.
#pragma once

#include <cstdlib>
#include <optional>
#include <string_view>
#include <vector>

#include "verbs/session.h"

namespace simverbs::preload {

// That of an address in some rail's subnet.
inline uint8_t RailOf(const Gid& ip) {
  if (!IsMappedIpv4(ip)) return ip[5];
  return ip[12] == 198 ? ip[14] : 0;
}

// Rail 0 is 192.0.2.0/24 and 2001:db8::/120, and rail R is 198.18.R.0/24 and 2001:db8:R::/120.
inline Gid SimulatedAddress(sim::NodeIndex host, uint8_t rail, bool ipv6) {
  const auto last = static_cast<uint8_t>(host + 1);
  if (ipv6) return {0x20, 0x01, 0x0d, 0xb8, 0, rail, 0, 0, 0, 0, 0, 0, 0, 0, 0, last};
  if (rail == 0) return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, last};
  return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 18, rail, last};
}

// The last byte of a host's addresses is its number plus 1.
inline sim::NodeIndex HostWith(const Gid& simulated) { return simulated.back() - 1U; }

// In the subnet of one of the fabric's rails, whether or not a host has it.
inline bool IsSimulatedAddress(const Gid& ip) {
  const uint8_t rail = RailOf(ip);
  if (ip != SimulatedAddress(HostWith(ip), rail, !IsMappedIpv4(ip))) return false;
  return rail == 0 || rail < (inside_simverbs ? connection.rails.load() : Session().fabric().rails);
}

// Those that the process sees; none for our own code.
inline std::vector<channel::DeviceDescription> OwnDevices() {
  if (inside_simverbs) return {};
  const Session session;
  return session.fabric().devices;
}

// The one of those that has this interface.
inline std::optional<channel::DeviceDescription> DeviceWithInterface(std::string_view name) {
  if (!name.starts_with("simnet")) return std::nullopt;
  for (const channel::DeviceDescription& device : OwnDevices()) {
    if (device.interface == name) return device;
  }
  return std::nullopt;
}

inline std::optional<channel::DeviceDescription> DeviceWithInterface(unsigned index) {
  if (index < channel::kFirstInterfaceIndex) return std::nullopt;
  for (const channel::DeviceDescription& device : OwnDevices()) {
    if (device.interface_index == index) return device;
  }
  return std::nullopt;
}

// Nothing for a process that is on every host. Such a process asks the server nothing here.
inline std::optional<sim::NodeIndex> OnlyHost() {
  if (inside_simverbs || std::getenv(channel::kHostVariable) == nullptr) return std::nullopt;
  const Session session;
  if (!session.fabric().on_one_host) return std::nullopt;
  return session.fabric().devices.front().host;
}

}  // namespace simverbs::preload
