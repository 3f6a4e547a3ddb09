// Addresses: IP endpoints for the connection manager, GIDs and paths for queue pairs.
// Plain values, safe on any thread.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace simverbs {

// In network order. On RoCE it is an IPv6 address, or an IPv4 address mapped into IPv6.
using Gid = std::array<uint8_t, 16>;

bool IsMappedIpv4(const Gid& gid);
std::string ToString(const Gid& gid);

struct SocketAddress {
  Gid ip{};  // IPv4 is held mapped. All zeros is the IPv6 wildcard.
  uint16_t port = 0;
  uint32_t scope = 0;  // The interface index of a link-local IPv6 address.

  // Takes "192.0.2.1", "2001:db8::1" or "fe80::1%eth0"; never looks a name up.
  static std::optional<SocketAddress> Parse(std::string_view text, uint16_t port = 0);
  // Nothing for null, or for a family other than AF_INET and AF_INET6.
  static std::optional<SocketAddress> FromSockaddr(const sockaddr* address);

  sockaddr_storage ToSockaddr() const;
  bool is_ipv4() const { return IsMappedIpv4(ip); }
  bool is_wildcard() const;
  bool is_loopback() const;
  bool operator==(const SocketAddress&) const = default;
};

// "192.0.2.1:7174" or "[2001:db8::1]:7174".
std::string ToString(const SocketAddress& address);

// How to reach a remote port. RoCE goes by `gid`; InfiniBand goes by `lid`, and adds a global
// route header where `gid` is set.
struct Path {
  std::optional<Gid> gid{};
  uint16_t lid = 0;
  uint8_t port = 1;  // The local port.
  uint8_t source_gid_index = 0;
  uint8_t service_level = 0;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 64;
  uint32_t flow_label = 0;
};

}  // namespace simverbs
