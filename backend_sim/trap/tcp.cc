#include "tcp.h"

#include <netinet/tcp.h>
#include <poll.h>

#include <cstring>

#include "descriptors.h"
#include "polls.h"
#include "sockets.h"

namespace simverbs::trap {
namespace {

// In a name, the IPv6 wildcard of a socket that takes no IPv4.
constexpr Ip kAnyIpv6Only = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2};

// A small write takes about 1 KB of it, however few bytes it has. The kernel may allow less.
void EnlargeBuffer(int fd) {
  const int bytes = 1 << 20;
  Kernel(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
}

SocketName NameFor(const Endpoint& endpoint) {
  return SocketName::OfUnixSocket(PrivateNameStart().Append("tcp").view(),
                                  {reinterpret_cast<const char*>(&endpoint), sizeof endpoint});
}

// Its port is 0 if the socket is not bound, or has no peer.
Endpoint EndpointOf(int fd, long call) {
  const SocketName name = SocketName::Of(fd, call);
  const std::string_view bytes = name.unix_name();
  Endpoint endpoint;
  if (bytes.size() > sizeof endpoint)
    std::memcpy(&endpoint, bytes.end() - sizeof endpoint, sizeof endpoint);
  if (endpoint.ip == kAnyIpv6Only) endpoint.ip = kAnyIpv6;
  return endpoint;
}

Ip WildcardOf(Tag tag) { return tag.Has(Tag::kIpv6) ? kAnyIpv6 : kAnyIpv4; }

long OpenRealTcp(Tag tag) {
  return Kernel(SYS_socket, tag.Has(Tag::kIpv6) ? AF_INET6 : AF_INET, SOCK_STREAM, 0);
}

// Tries the listeners that would take a connection to `peer`, the most specific first.
long ConnectToListener(int fd, const Endpoint& peer) {
  for (const Ip& ip : {peer.ip, IsIpv4(peer.ip) ? kAnyIpv4 : kAnyIpv6Only, kAnyIpv6}) {
    const long result = NameFor({ip, peer.port}).PassTo(SYS_connect, fd);
    if (result != -ECONNREFUSED) return result;
  }
  return -ECONNREFUSED;
}

long ConnectToAnotherMachine(const Call& call, Tag tag, const SocketName& peer) {
  const int fd = call.Get<int>(0);
  ReportEscape(wire::Escape::kOutsideSocket, ToText(*peer.endpoint()).view());
  ReplaceWith(fd, Descriptor(OpenRealTcp(tag)));
  const long result = WithoutBlocking(fd, [&] { return peer.PassTo(SYS_connect, fd); });
  if (result != -EINPROGRESS || IsNonBlocking(fd)) return result;
  for (pollfd entry{fd, POLLOUT, 0}; Kernel(SYS_poll, &entry, 1, 0) == 0;) {
    if (AwaitDescriptor(call, fd, POLLOUT) == WaitEnd::kSignalled) return -EINTR;
  }
  return -SocketOption(fd, SO_ERROR);
}

// Whether a server on this machine, which is not of the run, has taken the connection.
bool ConnectToLocalServer(int fd, Tag tag, const SocketName& peer) {
  const Descriptor real(OpenRealTcp(tag));
  if (peer.PassTo(SYS_connect, real.get()) != 0) return false;
  ReplaceWith(fd, real);
  ReportEscape(wire::Escape::kOutsideSocket, ToText(*peer.endpoint()).view());
  return true;
}

// The bit that stands for the call's option, if one does.
std::optional<Tag::Bit> BitOfOption(const Call& call) {
  const int level = call.Get<int>(1);
  const int option = call.Get<int>(2);
  if (level == IPPROTO_TCP && option == TCP_NODELAY) return Tag::kNoDelay;
  if (level == IPPROTO_IPV6 && option == IPV6_V6ONLY) return Tag::kIpv6Only;
  return std::nullopt;
}

// Whether a Unix socket would refuse the call's option, or be harmed by it.
bool IsOnlyForTcp(const Call& call) {
  const int option = call.Get<int>(2);
  return call.Get<int>(1) != SOL_SOCKET || option == SO_REUSEPORT || option == SO_SNDBUF ||
         option == SO_MAX_PACING_RATE || option == SO_DOMAIN || option == SO_PROTOCOL;
}

}  // namespace

long OpenTcp(bool ipv6, int flags) {
  const long fd = Kernel(SYS_socket, AF_UNIX, SOCK_STREAM | flags, 0);
  if (fd < 0) return fd;
  SetTag(static_cast<int>(fd), Tag{}.With(Tag::kTcp).With(Tag::kIpv6, ipv6));
  EnlargeBuffer(static_cast<int>(fd));
  return fd;
}

long BindTcp(int fd, Tag tag, Endpoint endpoint) {
  if (!IsOfThisMachine(endpoint.ip)) return -EADDRNOTAVAIL;
  if (endpoint.ip == kAnyIpv6 && tag.Has(Tag::kIpv6Only)) endpoint.ip = kAnyIpv6Only;
  return BindToFreePort(endpoint, [&] { return NameFor(endpoint).PassTo(SYS_bind, fd); });
}

long ListenTcp(const Call& call, Tag tag) {
  const int fd = call.Get<int>(0);
  if (EndpointOf(fd, SYS_getsockname).port == 0) BindTcp(fd, tag, {WildcardOf(tag)});
  return call.Forward();
}

long ConnectTcp(const Call& call, Tag tag, const SocketName& name) {
  const int fd = call.Get<int>(0);
  if (!name.endpoint()) return -EAFNOSUPPORT;
  if (tag.Has(Tag::kRefused)) {
    SetTag(fd, tag.With(Tag::kRefused, false));
    return -ECONNREFUSED;
  }
  if (SocketName::Of(fd, SYS_getpeername).size != 0) return -EISCONN;
  const Endpoint peer{AsDestination(name.endpoint()->ip), name.endpoint()->port};
  if (!IsOfThisMachine(peer.ip)) return ConnectToAnotherMachine(call, tag, name);

  if (EndpointOf(fd, SYS_getsockname).port == 0) BindTcp(fd, tag, {peer.ip});
  ThisRun().dialled[EndpointOf(fd, SYS_getsockname).port] = peer.ip;
  // It is EAGAIN while the listener's backlog is full.
  long result = RetryUntilFree(call, -EAGAIN, [&] {
    return WithoutBlocking(fd, [&] { return ConnectToListener(fd, peer); });
  });
  if (result == -ECONNREFUSED && !IsStandIn(peer.ip) && ConnectToLocalServer(fd, tag, name))
    result = 0;
  if (!IsNonBlocking(fd) || (result != 0 && result != -ECONNREFUSED)) return result;
  if (result != 0) SetTag(fd, tag.With(Tag::kRefused));
  return -EINPROGRESS;
}

void AdoptAcceptedTcp(int fd, Tag listener) {
  SetTag(fd, listener.With(Tag::kAccepted));
  EnlargeBuffer(fd);
}

SocketName TcpName(int fd, Tag tag, long call) {
  Endpoint endpoint = EndpointOf(fd, call);
  if (endpoint.port == 0 && call == SYS_getpeername) return {};
  const uint16_t peer_port = EndpointOf(fd, SYS_getpeername).port;
  if (IsWildcard(endpoint.ip) && peer_port != 0) {
    const bool is_server = tag.Has(Tag::kAccepted);
    endpoint.ip = ThisRun().dialled[is_server ? peer_port : EndpointOf(fd, SYS_getsockname).port];
  }
  return {endpoint, tag.Has(Tag::kIpv6)};
}

long SetTcpOption(const Call& call, Tag tag) {
  if (!IsOnlyForTcp(call)) return call.Forward();
  if (const std::optional<Tag::Bit> bit = BitOfOption(call)) {
    if (call.arguments[3] == 0 || call.Get<socklen_t>(4) < sizeof(int)) return -EINVAL;
    SetTag(call.Get<int>(0), tag.With(*bit, *call.Get<const int*>(3) != 0));
  }
  return 0;
}

long GetTcpOption(Call& call, Tag tag) {
  const int fd = call.Get<int>(0);
  if (!IsOnlyForTcp(call)) {
    const long result = call.Forward();
    if (result == 0 && call.Get<int>(2) == SO_ERROR && tag.Has(Tag::kRefused)) {
      *call.Get<int*>(3) = ECONNREFUSED;
      SetTag(fd, tag.With(Tag::kRefused, false));
    }
    return result;
  }
  // A new socket has the defaults.
  const Descriptor real(OpenRealTcp(tag));
  call.Set(0, real.get());
  const long result = call.Forward();
  const std::optional<Tag::Bit> bit = BitOfOption(call);
  if (result == 0 && bit && *call.Get<socklen_t*>(4) == sizeof(int))
    *call.Get<int*>(3) = tag.Has(*bit) ? 1 : 0;
  return result;
}

int MendTcpEvents(int fd, int events) {
  if ((events & POLLHUP) == 0) return events;
  const Tag tag = TagOf(fd);
  if (tag.Has(Tag::kRefused)) return events | POLLERR;
  // TCP has hung up only once both directions have ended.
  const bool is_half_open = tag.Has(Tag::kTcp) && !tag.Has(Tag::kWriteEnded) &&
                            (events & POLLERR) == 0 && EndpointOf(fd, SYS_getpeername).port != 0;
  return is_half_open && events != POLLHUP ? events & ~POLLHUP : events;
}

bool IsFirstWriteAfterClose(int fd) {
  const Tag tag = TagOf(fd);
  if (!tag.Has(Tag::kTcp) || tag.Has(Tag::kWriteEnded)) return false;
  SetTag(fd, tag.With(Tag::kWriteEnded));
  return true;
}

}  // namespace simverbs::trap
