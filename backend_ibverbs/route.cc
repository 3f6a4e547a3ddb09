#include "route.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "interfaces.h"

namespace simverbs::ibverbs {
namespace {

constexpr uint16_t kRoceUdpPort = 4791;

// Connecting a UDP socket only asks the routing table.
std::optional<SocketAddress> RouteSource(SocketAddress peer,
                                         const std::optional<SocketAddress>& source) {
  peer.port = kRoceUdpPort;
  sockaddr_storage storage = peer.ToSockaddr();
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  const int fd = socket(storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return std::nullopt;
  const sockaddr_storage from =
      SocketAddress{.ip = source.value_or(peer).ip, .scope = peer.scope}.ToSockaddr();
  // RDMA to its own address works even where the loopback interface is down.
  const bool is_to_itself = source && source->ip == peer.ip;
  const bool routed =
      (!source || bind(fd, reinterpret_cast<const sockaddr*>(&from), length) == 0) &&
      (is_to_itself || connect(fd, address, length) == 0) && getsockname(fd, address, &length) == 0;
  close(fd);
  return routed ? SocketAddress::FromSockaddr(address) : std::nullopt;
}

// Empty if the file cannot be read.
std::string FirstWordOf(const std::filesystem::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

// On RoCE a GID names its interface, even while the port is down.
void FindByGid(std::span<Device* const> devices, RouteInfo& route) {
  for (Device* device : devices) {
    for (uint8_t port = 1; port <= device->info().ports && port != 0; ++port) {
      for (const GidEntry& entry : device->QueryGids(port).value_or(std::vector<GidEntry>())) {
        if (entry.type == GidType::kInfiniBand || entry.interface != route.interface) continue;
        if (route.gid && route.gid->type >= entry.type) continue;
        route.device = device->info().name;
        route.port = port;
        if (entry.gid == route.source->ip) route.gid = entry;
      }
    }
  }
}

// InfiniBand's and iWARP's GIDs name no address. The connection manager knows their interfaces,
// and binding an id makes it say.
void FindByBinding(DeviceList& devices, CmChannel& cm, RouteInfo& route) {
  const absl::StatusOr<rdma_cm_id*> made = cm.CreateId();
  if (!made.ok()) return;
  rdma_cm_id* id = *made;
  sockaddr_storage local =
      SocketAddress{.ip = route.source->ip, .scope = route.source->scope}.ToSockaddr();
  const bool bound = rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&local)) == 0;
  if (Device* device = bound && id->verbs != nullptr ? devices.Find(id->verbs) : nullptr) {
    route.device = device->info().name;
    route.port = id->port_num;
    if (const auto gids = device->QueryGids(route.port); gids.ok() && !gids->empty())
      route.gid = gids->front();
  }
  rdma_destroy_id(id);
}

// A NIC shares its PCI function with its interface, and a software device names it as its parent.
bool IsDeviceOfInterface(const std::string& device, const std::string& interface) {
  std::error_code error;
  return std::filesystem::exists("/sys/class/net/" + interface + "/device/infiniband/" + device,
                                 error) ||
         FirstWordOf("/sys/class/infiniband/" + device + "/parent") == interface;
}

// Looks at the interfaces under `interface`, which may be a bond or a VLAN on one.
void FindStandby(const std::string& interface, std::span<Device* const> devices, RouteInfo& route) {
  constexpr std::string_view kPrefix = "lower_";
  std::error_code error;
  for (const auto& entry :
       std::filesystem::directory_iterator("/sys/class/net/" + interface, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kPrefix)) continue;
    const std::string lower = name.substr(kPrefix.size());
    FindStandby(lower, devices, route);
    if (FirstWordOf(entry.path() / "bonding_slave/state") != "backup") continue;
    for (const Device* device : devices) {
      if (!IsDeviceOfInterface(device->info().name, lower)) continue;
      route.standby_device = device->info().name;
      route.standby_interface = lower;
    }
  }
}

// Whether the interface answers ARP for the addresses of other interfaces, as it does by default.
bool AnswersArpForOtherInterfaces(const std::string& interface) {
  for (const char* setting : {"/arp_ignore", "/arp_filter"}) {
    for (const std::string& scope : {std::string("all"), interface}) {
      if (FirstWordOf("/proc/sys/net/ipv4/conf/" + scope + setting) != "0") return false;
    }
  }
  return true;
}

}  // namespace

RouteInfo TraceRoute(const SocketAddress& peer, const std::optional<SocketAddress>& source,
                     DeviceList& devices, CmChannel& cm) {
  RouteInfo route{.source = RouteSource(peer, source)};
  if (!route.source) return route;
  const Interfaces interfaces;
  route.interface = interfaces.With(route.source->ip);
  if (route.interface.empty() || peer.is_loopback()) return route;
  const std::vector<Device*> all = devices.All().value_or(std::vector<Device*>());
  FindByGid(all, route);
  if (route.device.empty()) FindByBinding(devices, cm, route);
  if (!route.gid) FindStandby(route.interface, all, route);
  const std::string rival = interfaces.OtherOnSubnetOf(route.source->ip);
  if (!rival.empty() &&
      (AnswersArpForOtherInterfaces(rival) || AnswersArpForOtherInterfaces(route.interface)))
    route.arp_rival = rival;
  return route;
}

}  // namespace simverbs::ibverbs
