#include "interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netpacket/packet.h>

#include <algorithm>

namespace simverbs::ibverbs {
namespace {

// A RoCE port's first GID is its MAC address as a link-local address; iWARP's is the MAC itself.
bool ComesFromMac(const Gid& gid, const std::array<uint8_t, 6>& mac) {
  const auto flipped = static_cast<uint8_t>(mac[0] ^ 2);
  return gid == Gid{0xfe,    0x80,   0,      0,    0,    0,      0,      0,
                    flipped, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]} ||
         gid == Gid{mac[0], mac[1], mac[2], mac[3], mac[4], mac[5]};
}

}  // namespace

Interfaces::Interfaces() {
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return;
  for (const ifaddrs* at = all; at != nullptr; at = at->ifa_next) {
    // An IPv4 address may carry a label, such as eth0:1.
    std::string name = at->ifa_name;
    name.erase(std::min(name.find(':'), name.size()));
    if (const auto address = SocketAddress::FromSockaddr(at->ifa_addr)) {
      const SocketAddress mask = SocketAddress::FromSockaddr(at->ifa_netmask).value_or(*address);
      addresses_.push_back({name, address->ip, mask.ip, (at->ifa_flags & IFF_UP) != 0});
    } else if (at->ifa_addr != nullptr && at->ifa_addr->sa_family == AF_PACKET) {
      const auto* raw = reinterpret_cast<const sockaddr_ll*>(at->ifa_addr);
      Link& link = links_.emplace_back(Link{name, static_cast<uint32_t>(raw->sll_ifindex)});
      std::copy_n(raw->sll_addr, link.mac.size(), link.mac.begin());
    }
  }
  freeifaddrs(all);
}

std::string Interfaces::With(const Gid& address) const {
  const auto found = std::ranges::find(addresses_, address, &IpAddress::ip);
  return found != addresses_.end() ? found->interface : "";
}

std::string Interfaces::OwnerOf(const Gid& gid, uint32_t index) const {
  const auto link = std::ranges::find(links_, index, &Link::index);
  if (link == links_.end()) return "";
  const bool has_address = std::ranges::any_of(addresses_, [&](const IpAddress& address) {
    return address.interface == link->name && address.ip == gid;
  });
  return has_address || ComesFromMac(gid, link->mac) ? link->name : "";
}

std::string Interfaces::OtherOnSubnetOf(const Gid& address) const {
  const auto own = std::ranges::find(addresses_, address, &IpAddress::ip);
  if (own == addresses_.end() || !IsMappedIpv4(address)) return "";
  for (const IpAddress& other : addresses_) {
    bool same_subnet = IsMappedIpv4(other.ip);
    for (size_t i = 0; i < address.size(); ++i)
      same_subnet = same_subnet && ((other.ip[i] ^ address[i]) & own->mask[i]) == 0;
    if (same_subnet && other.up && other.interface != own->interface) return other.interface;
  }
  return "";
}

}  // namespace simverbs::ibverbs
