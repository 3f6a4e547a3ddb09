#include "sockets.h"

#include <poll.h>

#include "clocks.h"
#include "descriptors.h"
#include "identity.h"
#include "names.h"
#include "paths.h"
#include "polls.h"
#include "tcp.h"
#include "udp.h"

namespace simverbs::trap {
namespace {

constexpr size_t kLongestUnixName = 108;

// The name that the kernel is to get for one that the program has given. Returns an error.
long ToRealUnixName(SocketName& name) {
  std::string_view given = name.unix_name();
  if (given.empty()) return 0;
  if (given[0] == '\0') {
    given.remove_prefix(1);
    const Text<32> start = PrivateNameStart();
    if (start.view().size() + given.size() > kLongestUnixName) return -ENAMETOOLONG;
    name = SocketName::OfUnixSocket(start.view(), given);
    return 0;
  }
  const Text<kLongestUnixName + 1> path(given);
  const std::string_view real = ShortRealPath(path.c_str(), ThisThread().paths[0]);
  if (real.size() > kLongestUnixName) return -ENAMETOOLONG;
  name = SocketName::OfUnixSocket(real, "");
  return 0;
}

void MendName(int fd, Tag tag, SocketName& name, bool is_own) {
  if (tag.Has(Tag::kUdp)) return MendUdpName(fd, tag, name, is_own);
  std::string_view rest = name.unix_name();
  if (TakePrefix(rest, PrivateNameStart().view())) {
    name = SocketName::OfUnixSocket({"\0", 1}, rest);
  } else if (TakePrefix(rest, kShortFolder)) {
    const bool is_in_overlay = TakePrefix(rest, wire::kOverlayFolder);
    name = SocketName::OfUnixSocket(is_in_overlay ? "" : wire::kStableFolder, rest);
  }
}

long Open(const Call& call) {
  const int family = call.Get<int>(0);
  const int flags = call.Get<int>(1) & (SOCK_NONBLOCK | SOCK_CLOEXEC);
  const int type = call.Get<int>(1) & ~flags;
  const int protocol = call.Get<int>(2);
  const bool is_ip = family == AF_INET || family == AF_INET6;
  if (is_ip && type == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP))
    return OpenTcp(family == AF_INET6, flags);
  if (is_ip && type == SOCK_DGRAM && (protocol == 0 || protocol == IPPROTO_UDP))
    return OpenUdp(family == AF_INET6, flags);
  const long fd = call.Forward();
  if (fd >= 0 && family != AF_UNIX && family != AF_NETLINK) {
    ReportEscape(wire::Escape::kOutsideSocket,
                 Text<64>("one of family ", family, " and type ", type).view());
  }
  return fd;
}

long Bind(const Call& call, Tag tag, SocketName name) {
  const int fd = call.Get<int>(0);
  if (tag.Has(Tag::kTcp)) return name.endpoint() ? BindTcp(fd, tag, *name.endpoint()) : -EINVAL;
  if (tag.Has(Tag::kUdp) && name.endpoint()) return BindUdp(fd, tag, *name.endpoint());
  if (name.family() != AF_UNIX) return call.Forward();
  // With no name, Linux would choose five characters by chance.
  if (name.unix_name().empty())
    name = SocketName::OfUnixSocket({"\0", 1}, Text<16>(10000 + ThisRun().names_made++).view());
  if (const long error = ToRealUnixName(name)) return error;
  const Text<kLongestUnixName + 1> path(name.unix_name());
  NameGuard guard(AT_FDCWD, path.c_str(), NameGuard::Use::kCreate);
  const long result = name.PassTo(SYS_bind, fd);
  if (result == 0) guard.ClaimAsNew();
  return result;
}

ucred PeerOf(int fd) {
  ucred peer{};
  socklen_t size = sizeof peer;
  Kernel(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

void ReportIfPeerIsOutside(int fd, std::string_view name) {
  const int pid = PeerOf(fd).pid;
  if (SocketOption(fd, SO_TYPE) != SOCK_DGRAM && ShownId(pid) == pid)
    ReportEscape(wire::Escape::kOutsideSocket, Text<128>("the Unix socket ", name).c_str());
}

long ConnectUnix(const Call& call, const SocketName& given) {
  const int fd = call.Get<int>(0);
  SocketName name = given;
  if (const long error = ToRealUnixName(name)) return error;
  const Text<kLongestUnixName + 1> path(name.unix_name());
  const auto attempt = [&] {
    const NameGuard guard(AT_FDCWD, path.c_str(), NameGuard::Use::kLook);
    return WithoutBlocking(fd, [&] {
      const long result = name.PassTo(SYS_connect, fd);
      return result == -ECONNREFUSED ? given.PassTo(SYS_connect, fd) : result;
    });
  };
  const long result = IsNonBlocking(fd) ? attempt() : RetryUntilFree(call, -EAGAIN, attempt);
  if (result == 0) ReportIfPeerIsOutside(fd, given.unix_name());
  return result;
}

long Connect(const Call& call, Tag tag, const SocketName& name) {
  const int fd = call.Get<int>(0);
  if (tag.Has(Tag::kTcp)) return ConnectTcp(call, tag, name);
  if (name.family() == AF_UNIX) return ConnectUnix(call, name);
  return tag.Has(Tag::kUdp) ? ConnectUdp(fd, tag, name) : call.Forward();
}

long GiveName(int fd, Tag tag, long which, void* out, socklen_t* room) {
  SocketName name = tag.Has(Tag::kTcp) ? TcpName(fd, tag, which) : SocketName::Of(fd, which);
  if (name.size == 0) return tag.Has(Tag::kTcp) ? -ENOTCONN : Kernel(which, fd, out, room);
  MendName(fd, tag, name, which == SYS_getsockname);
  name.CopyTo(out, room);
  return 0;
}

long Accept(const Call& call, Tag tag, int flags) {
  const int listener = call.Get<int>(0);
  const Time deadline = SocketDeadline(listener, false);
  while (true) {
    const auto fd = static_cast<int>(WithoutBlocking(
        listener, [&] { return Kernel(SYS_accept4, listener, nullptr, nullptr, flags); }));
    if (fd >= 0) {
      if (tag.Has(Tag::kTcp)) AdoptAcceptedTcp(fd, tag);
      ReportIfPeerIsOutside(fd, "of a client");
      GiveName(fd, TagOf(fd), SYS_getpeername, call.Get<void*>(1), call.Get<socklen_t*>(2));
    }
    if (fd != -EAGAIN || IsNonBlocking(listener)) return fd;
    const WaitEnd end = AwaitDescriptor(call, listener, POLLIN, deadline);
    if (end == WaitEnd::kSignalled) return kInterrupted;
    if (end == WaitEnd::kTimedOut) return -EAGAIN;
  }
}

long GetOption(Call& call, Tag tag) {
  if (tag.Has(Tag::kTcp)) return GetTcpOption(call, tag);
  const long result = call.Forward();
  if (result == 0 && call.Get<int>(1) == SOL_SOCKET && call.Get<int>(2) == SO_PEERCRED &&
      *call.Get<socklen_t*>(4) >= sizeof(pid_t))
    call.Get<ucred*>(3)->pid = ShownId(call.Get<ucred*>(3)->pid);
  return result;
}

}  // namespace

long PrepareToSend(int fd, SocketName& destination) {
  const Tag tag = TagOf(fd);
  if (tag.Has(Tag::kTcp)) destination = {};
  if (!tag.Has(Tag::kUdp)) return ToRealUnixName(destination);
  const bool is_outside =
      destination.size != 0 ? !RedirectUdp(fd, tag, destination) : tag.Has(Tag::kOutside);
  if (is_outside) {
    const SocketName peer =
        destination.size != 0 ? destination : SocketName::Of(fd, SYS_getpeername);
    ReportEscape(wire::Escape::kOutsideSocket, ToText(peer.endpoint().value_or(Endpoint{})).view());
  }
  return 0;
}

void MendSource(int fd, SocketName& source) {
  const Tag tag = TagOf(fd);
  if (tag.Has(Tag::kTcp)) source = {};
  MendName(fd, tag, source, false);
}

Time SocketDeadline(int fd, bool is_out) {
  timeval length{};
  socklen_t size = sizeof length;
  Kernel(SYS_getsockopt, fd, SOL_SOCKET, is_out ? SO_SNDTIMEO : SO_RCVTIMEO, &length, &size);
  const Duration time = ToDuration(length).value_or(Duration::zero());
  return time != Duration::zero() ? After(Now(), time) : kNever;
}

Result PerformSocketCall(Call& call) {
  const int fd = call.Get<int>(0);
  const auto name = [&] { return SocketName(call.Get<const void*>(1), call.Get<socklen_t>(2)); };
  switch (call.number) {
    case SYS_socket: return Open(call);
    case SYS_bind: return Bind(call, TagOf(fd), name());
    case SYS_connect: return Connect(call, TagOf(fd), name());
    case SYS_listen: return TagOf(fd).Has(Tag::kTcp) ? ListenTcp(call, TagOf(fd)) : call.Forward();
    case SYS_accept: return Accept(call, TagOf(fd), 0);
    case SYS_accept4: return Accept(call, TagOf(fd), call.Get<int>(3));
    case SYS_getsockname:
    case SYS_getpeername:
      return GiveName(fd, TagOf(fd), call.number, call.Get<void*>(1), call.Get<socklen_t*>(2));
    case SYS_getsockopt: return GetOption(call, TagOf(fd));
    case SYS_setsockopt:
      return TagOf(fd).Has(Tag::kTcp) ? SetTcpOption(call, TagOf(fd)) : call.Forward();
    case SYS_shutdown:
      if (const Tag tag = TagOf(fd); tag.Has(Tag::kTcp) && call.Get<int>(1) != SHUT_RD)
        SetTag(fd, tag.With(Tag::kWriteEnded));
      return call.Forward();
    default: return std::nullopt;
  }
}

}  // namespace simverbs::trap
