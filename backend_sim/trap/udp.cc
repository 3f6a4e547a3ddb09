#include "udp.h"

#include "descriptors.h"

namespace simverbs::trap {
namespace {

using UdpPort = RunState::UdpPort;

// No host has the first address of the run's two subnets.
Ip PrivateLoopback(bool ipv6) {
  Ip ip = kLoopbackIpv4;
  ip[13] = static_cast<uint8_t>(turns->loopback_net >> 8);
  ip[14] = static_cast<uint8_t>(turns->loopback_net + (ipv6 ? 1 : 0));
  ip[15] = 0;
  return ip;
}

bool IsLocalhost(const Ip& ip) { return ip == kLoopbackIpv4 || ip == kLoopbackIpv6; }

// Whether a process that is not of the run has bound it.
bool IsTakenOutside(const Endpoint& endpoint) {
  const bool ipv6 = !IsIpv4(endpoint.ip);
  const Descriptor probe(Kernel(SYS_socket, ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM, 0));
  // So the probes of runs side by side do not meet.
  const int on = 1;
  Kernel(SYS_setsockopt, probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return SocketName(endpoint, ipv6).PassTo(SYS_bind, probe.get()) == -EADDRINUSE;
}

}  // namespace

long OpenUdp(bool ipv6, int flags) {
  const long fd = Kernel(SYS_socket, ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | flags, 0);
  if (fd >= 0) SetTag(static_cast<int>(fd), Tag{}.With(Tag::kUdp).With(Tag::kIpv6, ipv6));
  return fd;
}

long BindUdp(int fd, Tag tag, Endpoint endpoint) {
  const bool is_wildcard = IsWildcard(endpoint.ip);
  if (is_wildcard || IsLocalhost(endpoint.ip)) {
    endpoint.ip = PrivateLoopback(endpoint.ip == kLoopbackIpv6);
    const int off = 0;
    Kernel(SYS_setsockopt, fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  }
  const long result = BindToFreePort(
      endpoint, [&] { return SocketName(endpoint, tag.Has(Tag::kIpv6)).PassTo(SYS_bind, fd); });
  if (result == 0)
    ThisRun().udp_ports[endpoint.port] = is_wildcard ? UdpPort::kWildcard : UdpPort::kBound;
  return result;
}

bool RedirectUdp(int fd, Tag tag, SocketName& name) {
  if (!name.endpoint()) return true;
  Endpoint peer{AsDestination(name.endpoint()->ip), name.endpoint()->port};
  const UdpPort use = ThisRun().udp_ports[peer.port];
  if (!IsOfThisMachine(peer.ip)) return false;
  if (use == UdpPort::kUnused && !IsStandIn(peer.ip) && IsTakenOutside(peer)) return false;
  if (SocketName::Of(fd, SYS_getsockname).endpoint().value_or(Endpoint{}).port == 0) {
    BindUdp(fd, tag, {peer.ip});
    SetTag(fd, tag.With(Tag::kBoundByUs));
  }
  if (use == UdpPort::kWildcard) {
    peer.ip = PrivateLoopback(false);
  } else if (IsLocalhost(peer.ip)) {
    peer.ip = PrivateLoopback(peer.ip == kLoopbackIpv6);
  }
  name = SocketName(peer, tag.Has(Tag::kIpv6));
  return true;
}

long ConnectUdp(int fd, Tag tag, SocketName peer) {
  // A disconnect takes back the address that a connect has chosen, and getaddrinfo counts on that.
  if (peer.family() == AF_UNSPEC && tag.Has(Tag::kBoundByUs)) {
    ReplaceWith(fd, Descriptor(OpenUdp(tag.Has(Tag::kIpv6), 0)));
    return 0;
  }
  // Programs connect only to learn their own address, so this is no escape yet.
  const bool is_outside = !RedirectUdp(fd, tag, peer);
  SetTag(fd, TagOf(fd).With(Tag::kOutside, is_outside));
  return peer.PassTo(SYS_connect, fd);
}

void MendUdpName(int fd, Tag tag, SocketName& name, bool is_own) {
  std::optional<Endpoint> endpoint = name.endpoint();
  const bool ipv6 = tag.Has(Tag::kIpv6);
  if (!endpoint) return;
  if (endpoint->ip == PrivateLoopback(true)) {
    endpoint->ip = kLoopbackIpv6;
  } else if (endpoint->ip == PrivateLoopback(false)) {
    const bool shows_wildcard = is_own &&
                                ThisRun().udp_ports[endpoint->port] == UdpPort::kWildcard &&
                                SocketName::Of(fd, SYS_getpeername).size == 0;
    endpoint->ip = shows_wildcard ? (ipv6 ? kAnyIpv6 : kAnyIpv4) : kLoopbackIpv4;
  } else {
    return;
  }
  name = SocketName(*endpoint, ipv6);
}

}  // namespace simverbs::trap
