// The simulated hosts' addresses and interfaces, as the wrappers of libc need them. Safe on any
// thread.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <vector>

#include "session.h"

namespace simverbs::preload {

// In 192.0.2.0/24 or 2001:db8::/120, whether or not a host has it.
inline bool IsSimulatedAddress(const Gid& ip) {
  constexpr Gid kIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2};
  constexpr Gid kIpv6 = {0x20, 0x01, 0x0d, 0xb8};
  return std::equal(ip.begin(), ip.end() - 1, kIpv4.begin()) ||
         std::equal(ip.begin(), ip.end() - 1, kIpv6.begin());
}

// The last byte of a host's addresses is its number plus 1.
inline sim::HostIndex HostWith(const Gid& simulated) { return simulated.back() - 1U; }

// Those that the process is on; none for our own code.
inline std::vector<wire::HostDescription> OwnHosts() {
  if (inside_simverbs) return {};
  const Session session;
  return session.fabric().hosts;
}

// The one of those that has this interface.
inline std::optional<wire::HostDescription> HostWithInterface(std::string_view name) {
  if (!name.starts_with("simnet")) return std::nullopt;
  for (const wire::HostDescription& host : OwnHosts()) {
    if (host.interface == name) return host;
  }
  return std::nullopt;
}

inline std::optional<wire::HostDescription> HostWithInterface(unsigned index) {
  if (index < wire::kFirstInterfaceIndex) return std::nullopt;
  for (const wire::HostDescription& host : OwnHosts()) {
    if (host.interface_index == index) return host;
  }
  return std::nullopt;
}

// Nothing for a process that is on every host. Such a process asks the server nothing here.
inline std::optional<wire::HostDescription> OnlyHost() {
  if (inside_simverbs || std::getenv(wire::kHostVariable) == nullptr) return std::nullopt;
  const Session session;
  if (!session.fabric().on_one_host) return std::nullopt;
  return session.fabric().hosts.front();
}

}  // namespace simverbs::preload
