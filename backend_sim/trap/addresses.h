// The names of sockets, and what the trap notes on a socket itself.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "state.h"

namespace simverbs::trap {

struct Endpoint {
  Ip ip{};
  uint16_t port = 0;
};

inline constexpr Ip kAnyIpv6 = {};
inline constexpr Ip kAnyIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0, 0, 0, 0};
inline constexpr Ip kLoopbackIpv6 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
inline constexpr Ip kLoopbackIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};

bool IsIpv4(const Ip& ip);
bool IsWildcard(const Ip& ip);
// Whether it is one of those on loopback that the preload library uses for the simulated hosts.
bool IsStandIn(const Ip& ip);
bool IsOfThisMachine(const Ip& ip);
// A wildcard, as a destination, is loopback.
Ip AsDestination(const Ip& ip);
Text<64> ToText(const Endpoint& endpoint);

// The next of the run's ephemeral ports.
uint16_t NextPort();
// Calls `bind` with `endpoint`, or if that has no port, with ephemeral ones until one is free.
long BindToFreePort(Endpoint& endpoint, auto bind) {
  constexpr int kMostTries = 4096;
  if (endpoint.port != 0) return bind();
  long result = -EADDRINUSE;
  for (int i = 0; i < kMostTries && result == -EADDRINUSE; ++i) {
    endpoint.port = NextPort();
    result = bind();
  }
  return result;
}

// A socket's address, of any family.
struct SocketName {
  SocketName() = default;
  SocketName(const void* address, socklen_t bytes);
  SocketName(const Endpoint& endpoint, bool ipv6);
  // A Unix socket's. An abstract one starts with a zero byte.
  static SocketName OfUnixSocket(std::string_view start, std::string_view rest);
  // `call` is SYS_getsockname or SYS_getpeername. Its size is 0 if that fails.
  static SocketName Of(int fd, long call);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  int family() const { return size >= sizeof(sa_family_t) ? storage.ss_family : AF_UNSPEC; }
  std::optional<Endpoint> endpoint() const;
  std::string_view unix_name() const;

  // For a call that takes a descriptor and an address, such as bind.
  long PassTo(long call, int fd) const { return Kernel(call, fd, &storage, size); }
  // As the kernel gives an address back.
  void CopyTo(void* address, socklen_t* room) const;

  sockaddr_storage storage{};
  socklen_t size = 0;
};

// How every abstract Unix name of this run starts, in the machine's shared name space.
Text<32> PrivateNameStart();

// It is kept in the socket's SO_MAX_PACING_RATE, as a rate that is too high to matter. So it
// follows the socket through dup, fork, exec and SCM_RIGHTS, and ends with it.
struct Tag {
  enum Bit : uint8_t {
    kTcp,  // It is really a Unix socket.
    kUdp,
    kIpv6,
    kIpv6Only,
    kNoDelay,
    kAccepted,
    kRefused,  // A connect has failed, and the program has yet to ask.
    kWriteEnded,
    kBoundByUs,  // The program has not bound it.
    kOutside,    // It is connected to something that is not of the run.
  };

  bool Has(Bit bit) const { return (bits >> bit & 1) != 0; }
  Tag With(Bit bit, bool is_set = true) const {
    return {is_set ? bits | 1U << bit : bits & ~(1U << bit)};
  }

  uint32_t bits = 0;
};

// It has no bit for anything but an IP socket of the run.
Tag TagOf(int fd);
void SetTag(int fd, Tag tag);

// One of level SOL_SOCKET; or 0.
int SocketOption(int fd, int option);

}  // namespace simverbs::trap
