#include "differential/sequences/addresses.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include <array>
#include <cstring>

namespace simverbs::sequences {
namespace {

uint16_t PortA(const Sequence& sequence) {
  return static_cast<uint16_t>(2000 + 2 * (sequence.seed() % 15'000));
}

uint16_t ChoosePort(Sequence& sequence) {
  return static_cast<uint16_t>(PortA(sequence) + (sequence.OneIn(4) ? 1 : 0));
}

template <typename Specific>
Address ToAddress(const Specific& specific, socklen_t size = sizeof(Specific)) {
  Address address{.size = size};
  std::memcpy(&address.storage, &specific, sizeof specific);
  return address;
}

template <typename Specific>
Specific As(const Address& address) {
  Specific specific;
  std::memcpy(&specific, &address.storage, sizeof specific);
  return specific;
}

Address ChooseAbstractName(Sequence& sequence) {
  const sockaddr_un name{AF_UNIX, {'\0', sequence.OneIn(4) ? 'B' : 'A'}};
  return ToAddress(name, offsetof(sockaddr_un, sun_path) + 2);
}

std::string DescribePort(const Sequence& sequence, uint16_t port) {
  if (port == 0) return "0";
  if (port == PortA(sequence)) return "A";
  if (port == PortA(sequence) + 1) return "B";
  return "ephemeral";
}

}  // namespace

// Both families keep the port in the same place.
uint16_t Address::port() const { return ntohs(As<sockaddr_in>(*this).sin_port); }

Address InetAddress(int domain, const char* host, uint16_t port) {
  if (domain == AF_INET) return ToAddress(sockaddr_in{AF_INET, htons(port), {inet_addr(host)}, {}});
  sockaddr_in6 address{AF_INET6, htons(port), 0, {}, 0};
  inet_pton(AF_INET6, host, &address.sin6_addr);
  return ToAddress(address);
}

Address ChooseLocalAddress(Sequence& sequence, int domain) {
  if (domain == AF_UNIX) return ChooseAbstractName(sequence);
  // Which addresses conflict with a mapped one changed several times between Linux 6.1 and 6.9.
  const char* const host = domain == AF_INET
                               ? sequence.OneOf({"0.0.0.0", "127.0.0.1", "127.0.0.1", "127.0.0.2"})
                               : sequence.OneOf({"::", "::", "::1"});
  return InetAddress(domain, host, sequence.OneIn(10) ? 0 : ChoosePort(sequence));
}

Address ChooseDestination(Sequence& sequence, int domain) {
  if (domain == AF_UNIX) return ChooseAbstractName(sequence);
  const char* const host =
      domain == AF_INET ? sequence.OneOf({"127.0.0.1", "127.0.0.1", "127.0.0.1", "127.0.0.2"})
                        : sequence.OneOf({"::1", "::1", "::ffff:127.0.0.1"});
  return InetAddress(domain, host, ChoosePort(sequence));
}

Address LocalAddressOf(int fd) {
  Address address;
  getsockname(fd, address.get(), &address.size);
  return address;
}

bool HasFixedPort(const Sequence& sequence, const Address& address) {
  return address.port() == PortA(sequence) || address.port() == PortA(sequence) + 1;
}

std::string Describe(const Sequence& sequence, const Address& address) {
  if (address.size <= sizeof(sa_family_t)) return "no address";
  const std::string port = DescribePort(sequence, address.port());
  std::array<char, INET6_ADDRSTRLEN> text{};
  switch (address.storage.ss_family) {
    case AF_INET: return absl::StrCat(inet_ntoa(As<sockaddr_in>(address).sin_addr), ":", port);
    case AF_INET6: {
      const in6_addr host = As<sockaddr_in6>(address).sin6_addr;
      return absl::StrCat("[", inet_ntop(AF_INET6, &host, text.data(), text.size()), "]:", port);
    }
    case AF_UNIX: {
      const auto name = As<sockaddr_un>(address);
      return absl::StrCat("@", &name.sun_path[1], " of ", address.size, " bytes");
    }
    default: return absl::StrCat("family ", address.storage.ss_family);
  }
}

}  // namespace simverbs::sequences
