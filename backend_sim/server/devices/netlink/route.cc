// NETLINK_ROUTE. Each device has one interface, with a route to its two subnets and no gateway.
#include <linux/if.h>
#include <linux/if_arp.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "devices/netlink/message.h"
#include "devices/netlink/netlink.h"
#include "simverbs/channel/netlink.h"

namespace simverbs::server {
namespace {

using Machine = channel::Netlink::Machine;

constexpr uint32_t kLoopbackIndex = 1;
constexpr Gid kLinkLocalNet = {0xfe, 0x80};

uint8_t FamilyOf(const Gid& ip) { return IsMappedIpv4(ip) ? AF_INET : AF_INET6; }
uint8_t PrefixBitsOf(const Gid& ip) { return IsMappedIpv4(ip) ? 24 : 64; }
uint8_t AllBitsOf(const Gid& ip) { return IsMappedIpv4(ip) ? 32 : 128; }
const Gid& AddressLike(const Gid& ip, const sim::DeviceView& device) {
  return device.port.addresses[IsMappedIpv4(ip) ? 0 : 1];
}

Gid SubnetOf(Gid ip) {
  std::fill(ip.begin() + (IsMappedIpv4(ip) ? 15 : 8), ip.end(), 0);
  return ip;
}

Gid BroadcastOf(Gid ipv4) {
  ipv4.back() = 255;
  return ipv4;
}

void PutAddress(NetlinkMessage& message, uint16_t type, const Gid& ip) {
  const size_t bytes = AllBitsOf(ip) / 8;
  message.PutBytes(type, ip.data() + ip.size() - bytes, bytes);
}

std::optional<Gid> AddressIn(std::optional<std::string_view> bytes) {
  if (!bytes || (bytes->size() != 4 && bytes->size() != 16)) return std::nullopt;
  Gid ip = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  std::copy(bytes->begin(), bytes->end(), ip.end() - bytes->size());
  return ip;
}

std::string LinkMessage(const Client& client, const sim::DeviceView& device) {
  const bool up = device.has_carrier();
  ifinfomsg link{};
  link.ifi_type = device.is_roce() ? ARPHRD_ETHER : ARPHRD_INFINIBAND;
  link.ifi_index = static_cast<int>(InterfaceIndexOf(device));
  link.ifi_flags = IFF_UP | IFF_BROADCAST | IFF_MULTICAST | (up ? IFF_RUNNING | IFF_LOWER_UP : 0);
  NetlinkMessage message(RTM_NEWLINK);
  message.PutFixed(link);
  message.PutText(IFLA_IFNAME, client.InterfaceOf(device));
  message.Put<uint32_t>(IFLA_TXQLEN, 1000);
  message.Put<uint8_t>(IFLA_OPERSTATE, up ? IF_OPER_UP : IF_OPER_DOWN);
  message.Put<uint8_t>(IFLA_LINKMODE, IF_LINK_MODE_DEFAULT);
  message.Put<uint32_t>(IFLA_MTU, channel::InterfaceMtu(device.config.mtu_bytes));
  message.Put<uint32_t>(IFLA_GROUP, 0);
  message.Put<uint8_t>(IFLA_CARRIER, up ? 1 : 0);
  message.PutText(IFLA_QDISC, "mq");
  message.Put(IFLA_ADDRESS, channel::MacOf(device.index));
  message.Put(IFLA_BROADCAST, std::array<uint8_t, 6>{0xff, 0xff, 0xff, 0xff, 0xff, 0xff});
  return message.bytes();
}

std::string AddressMessage(const Client& client, const sim::DeviceView& device, const Gid& ip) {
  constexpr uint32_t kForEver = UINT32_MAX;
  NetlinkMessage message(RTM_NEWADDR);
  message.PutFixed(ifaddrmsg{FamilyOf(ip), PrefixBitsOf(ip), IFA_F_PERMANENT, RT_SCOPE_UNIVERSE,
                             InterfaceIndexOf(device)});
  PutAddress(message, IFA_ADDRESS, ip);
  if (IsMappedIpv4(ip)) {
    PutAddress(message, IFA_LOCAL, ip);
    PutAddress(message, IFA_BROADCAST, BroadcastOf(ip));
    message.PutText(IFA_LABEL, client.InterfaceOf(device));
  }
  message.Put(IFA_CACHEINFO, ifa_cacheinfo{kForEver, kForEver, 0, 0});
  return message.bytes();
}

struct RouteEntry {
  Gid destination{};
  uint8_t prefix_bits = 0;
  uint8_t type = RTN_UNICAST;
  uint32_t interface = 0;
  std::optional<Gid> source{};
  bool looked_up = false;  // It answers for one destination, and is no row of a table.
};

std::string RouteMessage(const RouteEntry& entry) {
  const bool is_local = entry.type == RTN_LOCAL;
  rtmsg route{};
  route.rtm_family = FamilyOf(entry.destination);
  route.rtm_dst_len = entry.prefix_bits;
  route.rtm_table = is_local && !entry.looked_up ? RT_TABLE_LOCAL : RT_TABLE_MAIN;
  route.rtm_type = entry.type;
  if (!entry.looked_up || route.rtm_family == AF_INET6) route.rtm_protocol = RTPROT_KERNEL;
  if (entry.looked_up && route.rtm_family == AF_INET) route.rtm_flags = RTM_F_CLONED;
  if (!entry.looked_up && route.rtm_family == AF_INET)
    route.rtm_scope = is_local ? RT_SCOPE_HOST : RT_SCOPE_LINK;
  NetlinkMessage message(RTM_NEWROUTE);
  message.PutFixed(route);
  message.Put<uint32_t>(RTA_TABLE, route.rtm_table);
  PutAddress(message, RTA_DST, entry.destination);
  if (entry.source) PutAddress(message, RTA_PREFSRC, *entry.source);
  message.Put(RTA_OIF, entry.interface);
  return message.bytes();
}

std::vector<RouteEntry> RoutesOf(const sim::DeviceView& device) {
  const uint32_t interface = InterfaceIndexOf(device);
  std::vector<RouteEntry> routes;
  for (const Gid& ip : device.port.addresses) {
    routes.push_back({SubnetOf(ip), PrefixBitsOf(ip), RTN_UNICAST, interface, ip});
    routes.push_back({ip, AllBitsOf(ip), RTN_LOCAL, interface, ip});
  }
  routes.push_back({kLinkLocalNet, PrefixBitsOf(kLinkLocalNet), RTN_UNICAST, interface});
  return routes;
}

std::string NeighbourMessage(const NetlinkScope& scope, const sim::DeviceView& peer,
                             const Gid& ip) {
  const sim::DeviceView& own = scope.core.device(scope.client.node->devices[peer.rail]);
  const bool answers = scope.core.HasPath(own.index, peer.index);
  ndmsg neighbour{};
  neighbour.ndm_family = FamilyOf(ip);
  neighbour.ndm_ifindex = static_cast<int>(InterfaceIndexOf(own));
  neighbour.ndm_state = answers ? NUD_REACHABLE : NUD_FAILED;
  neighbour.ndm_type = RTN_UNICAST;
  NetlinkMessage message(RTM_NEWNEIGH);
  message.PutFixed(neighbour);
  PutAddress(message, NDA_DST, ip);
  if (answers) message.Put(NDA_LLADDR, channel::MacOf(peer.index));
  return message.bytes();
}

std::vector<std::string> Dump(const NetlinkScope& scope, const NetlinkRequest& request) {
  const uint8_t family = request.fixed<rtgenmsg>().rtgen_family;
  const auto wanted = [&](const Gid& ip) { return family == AF_UNSPEC || family == FamilyOf(ip); };
  const uint16_t type = request.type();
  std::vector<std::string> messages;
  for (const sim::DeviceView* device : scope.devices()) {
    if (type == RTM_GETLINK && family != AF_BRIDGE)
      messages.push_back(LinkMessage(scope.client, *device));
    for (const Gid& ip : device->port.addresses) {
      if (type == RTM_GETADDR && wanted(ip))
        messages.push_back(AddressMessage(scope.client, *device, ip));
    }
    for (const RouteEntry& route : RoutesOf(*device)) {
      if (type == RTM_GETROUTE && wanted(route.destination))
        messages.push_back(RouteMessage(route));
    }
  }
  // A process's neighbours are the hosts that it is not on.
  for (sim::DeviceIndex peer = 0; type == RTM_GETNEIGH && peer < scope.core.device_count();
       ++peer) {
    if (scope.client.Sees(peer)) continue;
    for (const Gid& ip : scope.core.device(peer).port.addresses) {
      if (wanted(ip)) messages.push_back(NeighbourMessage(scope, scope.core.device(peer), ip));
    }
  }
  return messages;
}

// Each of these three gives nothing for what is not simulated.
std::optional<std::string> FindLink(const NetlinkScope& scope, const NetlinkRequest& request) {
  const auto index = static_cast<uint32_t>(request.fixed<ifinfomsg>().ifi_index);
  const std::optional<std::string> name = request.Text(sizeof(ifinfomsg), IFLA_IFNAME);
  for (const sim::DeviceView* device : scope.devices()) {
    if (index == InterfaceIndexOf(*device) || name == scope.client.InterfaceOf(*device))
      return LinkMessage(scope.client, *device);
  }
  return std::nullopt;
}

std::optional<std::string> FindRoute(const NetlinkScope& scope, const NetlinkRequest& request) {
  const std::optional<Gid> ip = AddressIn(request.Attribute(sizeof(rtmsg), RTA_DST));
  if (!ip) return std::nullopt;
  const sim::DeviceIndex owner = scope.core.DeviceAt(*ip);
  const bool is_own = owner != sim::kNoDevice && scope.client.Sees(owner);
  const std::optional<uint32_t> through = request.Number(sizeof(rtmsg), RTA_OIF);
  for (const sim::DeviceView* device : scope.devices()) {
    const uint32_t interface = InterfaceIndexOf(*device);
    const Gid& own = AddressLike(*ip, *device);
    const bool on_link = SubnetOf(*ip) == SubnetOf(own) || SubnetOf(*ip) == kLinkLocalNet;
    if (!on_link || through.value_or(interface) != interface) continue;
    if (is_own && !through)
      return RouteMessage({*ip, AllBitsOf(*ip), RTN_LOCAL, kLoopbackIndex, *ip, true});
    return RouteMessage({*ip, AllBitsOf(*ip), RTN_UNICAST, interface, own, true});
  }
  return std::nullopt;
}

std::optional<std::string> FindNeighbour(const NetlinkScope& scope, const NetlinkRequest& request) {
  const std::optional<Gid> ip = AddressIn(request.Attribute(sizeof(ndmsg), NDA_DST));
  const sim::DeviceIndex peer = ip ? scope.core.DeviceAt(*ip) : sim::kNoDevice;
  if (peer == sim::kNoDevice || scope.client.Sees(peer)) return std::nullopt;
  return NeighbourMessage(scope, scope.core.device(peer), *ip);
}

}  // namespace

// A process that is on every host has the machine's own interfaces too, as in getifaddrs.
channel::Netlink::Reply AnswerRoute(const NetlinkScope& scope, const NetlinkRequest& request) {
  const bool placed = scope.client.node != nullptr;
  const Machine machine = placed ? Machine::kLoopback : Machine::kAll;
  if (!channel::IsRouteQuery(request.type()))
    return {.error = EPERM, .machine = placed ? Machine::kNothing : machine};
  if (request.is_dump()) return {.messages = Dump(scope, request), .machine = machine};

  std::optional<std::string> found;
  int error = ENOENT;
  if (request.type() == RTM_GETLINK) {
    found = FindLink(scope, request);
    error = ENODEV;
  } else if (request.type() == RTM_GETROUTE) {
    found = FindRoute(scope, request);
    error = ENETUNREACH;
  } else if (request.type() == RTM_GETNEIGH) {
    found = FindNeighbour(scope, request);
  }
  if (found) return {.messages = {*found}};
  return {.error = error, .machine = machine};
}

}  // namespace simverbs::server
