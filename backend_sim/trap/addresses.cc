#include "addresses.h"

#include <sys/un.h>

#include <algorithm>
#include <cstring>

namespace simverbs::trap {
namespace {

constexpr uint64_t kTagMark = uint64_t{0x5376} << 32;
constexpr size_t kIpv4At = 12;

}  // namespace

bool IsIpv4(const Ip& ip) { return std::equal(ip.begin(), &ip[kIpv4At], kAnyIpv4.begin()); }
bool IsWildcard(const Ip& ip) { return ip == kAnyIpv4 || ip == kAnyIpv6; }

bool IsStandIn(const Ip& ip) {
  return IsIpv4(ip) && ip[kIpv4At] == 127 && ((ip[13] << 8 | ip[14]) & ~1) == turns->loopback_net;
}

bool IsOfThisMachine(const Ip& ip) {
  if (IsWildcard(ip) || ip == kLoopbackIpv6 || (IsIpv4(ip) && ip[kIpv4At] == 127)) return true;
  // Anyone may bind to a multicast or broadcast address.
  if (IsIpv4(ip) ? ip[kIpv4At] >= 224 : ip[0] == 0xff) return false;
  const Descriptor probe(Kernel(SYS_socket, IsIpv4(ip) ? AF_INET : AF_INET6, SOCK_DGRAM, 0));
  return SocketName({ip, 0}, !IsIpv4(ip)).PassTo(SYS_bind, probe.get()) == 0;
}

Ip AsDestination(const Ip& ip) {
  if (!IsWildcard(ip)) return ip;
  return IsIpv4(ip) ? kLoopbackIpv4 : kLoopbackIpv6;
}

Text<64> ToText(const Endpoint& endpoint) {
  const Ip& ip = endpoint.ip;
  if (!IsIpv4(ip)) return Text<64>("port ", endpoint.port, " of an IPv6 address");
  return Text<64>(ip[12], ".", ip[13], ".", ip[14], ".", ip[15], ":", endpoint.port);
}

uint16_t NextPort() {
  constexpr uint32_t kFirst = 32768;
  constexpr uint32_t kCount = 28232;
  return static_cast<uint16_t>(kFirst + ThisRun().ports_given++ % kCount);
}

SocketName::SocketName(const void* address, socklen_t bytes)
    : size(address != nullptr ? std::min<socklen_t>(bytes, sizeof storage) : 0) {
  std::copy_n(static_cast<const char*>(address), size, reinterpret_cast<char*>(&storage));
}

SocketName::SocketName(const Endpoint& endpoint, bool ipv6) {
  if (ipv6) {
    auto& name = reinterpret_cast<sockaddr_in6&>(storage);
    name.sin6_family = AF_INET6;
    name.sin6_port = __builtin_bswap16(endpoint.port);
    std::memcpy(&name.sin6_addr, endpoint.ip.data(), sizeof name.sin6_addr);
    size = sizeof name;
  } else {
    auto& name = reinterpret_cast<sockaddr_in&>(storage);
    name.sin_family = AF_INET;
    name.sin_port = __builtin_bswap16(endpoint.port);
    std::memcpy(&name.sin_addr, &endpoint.ip[kIpv4At], sizeof name.sin_addr);
    size = sizeof name;
  }
}

SocketName SocketName::OfUnixSocket(std::string_view start, std::string_view rest) {
  SocketName name;
  auto& address = reinterpret_cast<sockaddr_un&>(name.storage);
  const Text<sizeof address.sun_path + 1> whole(start, rest);
  address.sun_family = AF_UNIX;
  std::ranges::copy(whole.view(), address.sun_path);
  name.size = static_cast<socklen_t>(sizeof(sa_family_t) + whole.view().size());
  return name;
}

SocketName SocketName::Of(int fd, long call) {
  SocketName name;
  name.size = sizeof name.storage;
  if (Kernel(call, fd, &name.storage, &name.size) != 0) name.size = 0;
  return name;
}

std::optional<Endpoint> SocketName::endpoint() const {
  Endpoint found{kAnyIpv4};
  if (family() == AF_INET && size >= sizeof(sockaddr_in)) {
    const auto& name = reinterpret_cast<const sockaddr_in&>(storage);
    std::memcpy(&found.ip[kIpv4At], &name.sin_addr, sizeof name.sin_addr);
    found.port = __builtin_bswap16(name.sin_port);
  } else if (family() == AF_INET6 && size >= offsetof(sockaddr_in6, sin6_scope_id)) {
    const auto& name = reinterpret_cast<const sockaddr_in6&>(storage);
    std::memcpy(found.ip.data(), &name.sin6_addr, sizeof name.sin6_addr);
    found.port = __builtin_bswap16(name.sin6_port);
  } else {
    return std::nullopt;
  }
  return found;
}

std::string_view SocketName::unix_name() const {
  if (family() != AF_UNIX) return "";
  return {reinterpret_cast<const sockaddr_un&>(storage).sun_path, size - sizeof(sa_family_t)};
}

void SocketName::CopyTo(void* address, socklen_t* room) const {
  if (address == nullptr || room == nullptr) return;
  std::memcpy(address, &storage, std::min(size, *room));
  *room = size;
}

Text<32> PrivateNameStart() {
  return Text<32>(std::string_view("\0sv", 3), turns->loopback_net, "/");
}

Tag TagOf(int fd) {
  uint64_t rate = 0;
  socklen_t size = sizeof rate;
  Kernel(SYS_getsockopt, fd, SOL_SOCKET, SO_MAX_PACING_RATE, &rate, &size);
  return {rate >> 32 == kTagMark >> 32 ? static_cast<uint32_t>(rate) : 0};
}

void SetTag(int fd, Tag tag) {
  const uint64_t rate = kTagMark | tag.bits;
  Kernel(SYS_setsockopt, fd, SOL_SOCKET, SO_MAX_PACING_RATE, &rate, sizeof rate);
}

int SocketOption(int fd, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  Kernel(SYS_getsockopt, fd, SOL_SOCKET, option, &value, &size);
  return value;
}

}  // namespace simverbs::trap
