#include "simverbs/address.h"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace simverbs {
namespace {

constexpr size_t kIpv4Offset = 12;
constexpr Gid kIpv4Wildcard = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr Gid kIpv6Loopback = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};

// 0 if `text` is neither an index nor the name of an interface.
uint32_t ParseScope(const std::string& text) {
  uint32_t index = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, index).ptr == end ? index : if_nametoindex(text.c_str());
}

}  // namespace

bool IsMappedIpv4(const Gid& gid) {
  return std::equal(gid.begin(), gid.begin() + kIpv4Offset, kIpv4Wildcard.begin());
}

std::string ToString(const Gid& gid) {
  char text[INET6_ADDRSTRLEN];
  return IsMappedIpv4(gid) ? inet_ntop(AF_INET, &gid[kIpv4Offset], text, sizeof text)
                           : inet_ntop(AF_INET6, gid.data(), text, sizeof text);
}

std::optional<SocketAddress> SocketAddress::Parse(std::string_view text, uint16_t port) {
  SocketAddress address{.ip = kIpv4Wildcard, .port = port};
  if (inet_pton(AF_INET, std::string(text).c_str(), &address.ip[kIpv4Offset]) == 1) return address;
  if (const size_t percent = text.find('%'); percent != std::string_view::npos) {
    address.scope = ParseScope(std::string(text.substr(percent + 1)));
    if (address.scope == 0) return std::nullopt;
    text = text.substr(0, percent);
  }
  if (inet_pton(AF_INET6, std::string(text).c_str(), address.ip.data()) == 1) return address;
  return std::nullopt;
}

std::optional<SocketAddress> SocketAddress::FromSockaddr(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  if (address->sa_family == AF_INET) {
    sockaddr_in in{};
    std::memcpy(&in, address, sizeof in);
    SocketAddress result{.ip = kIpv4Wildcard, .port = ntohs(in.sin_port)};
    std::memcpy(&result.ip[kIpv4Offset], &in.sin_addr, sizeof in.sin_addr);
    return result;
  }
  if (address->sa_family != AF_INET6) return std::nullopt;
  sockaddr_in6 in6{};
  std::memcpy(&in6, address, sizeof in6);
  SocketAddress result{.port = ntohs(in6.sin6_port), .scope = in6.sin6_scope_id};
  std::memcpy(result.ip.data(), &in6.sin6_addr, sizeof in6.sin6_addr);
  return result;
}

sockaddr_storage SocketAddress::ToSockaddr() const {
  sockaddr_storage storage{};
  if (is_ipv4()) {
    sockaddr_in in{};
    in.sin_family = AF_INET;
    in.sin_port = htons(port);
    std::memcpy(&in.sin_addr, &ip[kIpv4Offset], sizeof in.sin_addr);
    std::memcpy(&storage, &in, sizeof in);
  } else {
    sockaddr_in6 in6{};
    in6.sin6_family = AF_INET6;
    in6.sin6_port = htons(port);
    in6.sin6_scope_id = scope;
    std::memcpy(&in6.sin6_addr, ip.data(), ip.size());
    std::memcpy(&storage, &in6, sizeof in6);
  }
  return storage;
}

bool SocketAddress::is_wildcard() const { return ip == Gid{} || ip == kIpv4Wildcard; }

bool SocketAddress::is_loopback() const {
  return is_ipv4() ? ip[kIpv4Offset] == 127 : ip == kIpv6Loopback;
}

std::string ToString(const SocketAddress& address) {
  std::string ip = ToString(address.ip);
  if (address.scope != 0) ip += "%" + std::to_string(address.scope);
  return (address.is_ipv4() ? ip : "[" + ip + "]") + ":" + std::to_string(address.port);
}

}  // namespace simverbs
