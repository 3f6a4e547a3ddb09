// The simulated hosts' names. libc is asked about the address in place of the name, so that what it
// gives back is its own to free, and no name server hears of either.
#include <netdb.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <optional>
#include <string>

#include "libc/hosts.h"
#include "libc/next.h"
#include "simverbs/text/words.h"

namespace simverbs::preload {
namespace {

uint32_t HostCount() {
  const Session session;
  return session.fabric().host_count;
}

// The address of the host that has this name, as text; empty for any other name.
std::string AddressOfName(const char* name, int family) {
  if (name == nullptr || inside_simverbs) return "";
  const std::string lower = Lower(name);
  const std::optional<uint64_t> number =
      lower.starts_with("host") ? ParseInteger(lower.substr(4)) : std::nullopt;
  if (!number || lower != "host" + std::to_string(*number) || *number >= HostCount()) return "";
  SocketAddress address = *SocketAddress::Parse(family == AF_INET6 ? "2001:db8::" : "192.0.2.0");
  address.ip.back() = static_cast<uint8_t>(*number + 1);
  return ToString(address.ip);
}

int GetAddressInfo(const char* name, const char* service, const addrinfo* given, addrinfo** out) {
  const std::string address = AddressOfName(name, given != nullptr ? given->ai_family : AF_UNSPEC);
  const std::optional<SocketAddress> numeric =
      SocketAddress::Parse(name != nullptr && !inside_simverbs ? name : "");
  const bool is_simulated = !address.empty() || (numeric && IsSimulatedAddress(numeric->ip));
  const bool wants_ipv4 = given != nullptr && given->ai_family == AF_INET;
  if (!is_simulated && !wants_ipv4) return SIMVERBS_NEXT(getaddrinfo)(name, service, given, out);
  // The machine may have no address of that family, but the simulated host has.
  addrinfo hints = given != nullptr ? *given : addrinfo{};
  hints.ai_flags &= ~AI_ADDRCONFIG;
  const bool by_name = !address.empty() && (hints.ai_flags & AI_NUMERICHOST) == 0;
  return SIMVERBS_NEXT(getaddrinfo)(by_name ? address.c_str() : name, service, &hints, out);
}

int GetNameInfo(const sockaddr* raw, socklen_t size, char* name, socklen_t name_size, char* service,
                socklen_t service_size, int flags) {
  const auto next = SIMVERBS_NEXT(getnameinfo);
  const std::optional<SocketAddress> address =
      inside_simverbs ? std::nullopt : SocketAddress::FromSockaddr(raw);
  if (!address || !IsSimulatedAddress(address->ip))
    return next(raw, size, name, name_size, service, service_size, flags);
  const int result = next(raw, size, name, name_size, service, service_size,
                          (flags | NI_NUMERICHOST) & ~NI_NAMEREQD);
  if (result != 0 || name == nullptr || (flags & NI_NUMERICHOST) != 0) return result;
  if (HostWith(address->ip) >= HostCount()) return (flags & NI_NAMEREQD) != 0 ? EAI_NONAME : 0;
  std::snprintf(name, name_size, "host%u", HostWith(address->ip));
  return 0;
}

}  // namespace
}  // namespace simverbs::preload

extern "C" {

int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** out) {
  return simverbs::preload::GetAddressInfo(name, service, hints, out);
}

int getnameinfo(const sockaddr* address, socklen_t size, char* name, socklen_t name_size,
                char* service, socklen_t service_size, int flags) {
  return simverbs::preload::GetNameInfo(address, size, name, name_size, service, service_size,
                                        flags);
}

hostent* gethostbyname(const char* name) {
  const std::string address = simverbs::preload::AddressOfName(name, AF_INET);
  return SIMVERBS_NEXT(gethostbyname)(address.empty() ? name : address.c_str());
}

int gethostname(char* name, size_t size) noexcept {
  const auto host = simverbs::preload::OnlyHost();
  if (!host) return SIMVERBS_NEXT(gethostname)(name, size);
  if (size <= host->name.size()) return simverbs::preload::MinusOne(ENAMETOOLONG);
  std::memcpy(name, host->name.c_str(), host->name.size() + 1);
  return 0;
}

}  // extern "C"
