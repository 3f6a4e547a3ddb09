#include "backend_ibverbs/route.h"

#include <ifaddrs.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>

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
  const bool routed =
      (!source || bind(fd, reinterpret_cast<const sockaddr*>(&from), length) == 0) &&
      connect(fd, address, length) == 0 && getsockname(fd, address, &length) == 0;
  close(fd);
  return routed ? SocketAddress::FromSockaddr(address) : std::nullopt;
}

std::string InterfaceWith(const SocketAddress& address) {
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return "";
  std::string name;
  for (const ifaddrs* at = all; at != nullptr && name.empty(); at = at->ifa_next) {
    if (const auto own = SocketAddress::FromSockaddr(at->ifa_addr); own && own->ip == address.ip)
      name = at->ifa_name;
  }
  freeifaddrs(all);
  return name;
}

// InfiniBand and iWARP GIDs name no interface, but share its PCI function.
bool SharesHardware(const std::string& interface, const std::string& device) {
  std::error_code error;
  return std::filesystem::exists("/sys/class/net/" + interface + "/device/infiniband/" + device,
                                 error);
}

// Under simverbs-run the RoCE GIDs have no interface, and the kernel's routes say nothing of them.
std::optional<RouteInfo> RouteWithoutInterface(const SocketAddress& peer,
                                               const std::optional<SocketAddress>& source,
                                               std::span<Device* const> devices) {
  std::optional<RouteInfo> route;
  for (Device* device : devices) {
    for (const GidEntry& entry : device->QueryGids(1).value_or(std::vector<GidEntry>())) {
      if (entry.type != GidType::kRoceV2 || !entry.interface.empty()) return std::nullopt;
      const bool routable = IsMappedIpv4(entry.gid) == peer.is_ipv4() && entry.gid[0] != 0xfe;
      if (entry.gid == source.value_or(peer).ip || (routable && !route))
        route = {SocketAddress{.ip = entry.gid}, "(simulated)", device->info().name, 1, entry};
    }
  }
  return peer.is_loopback() ? std::nullopt : route;
}

}  // namespace

RouteInfo TraceRoute(const SocketAddress& peer, const std::optional<SocketAddress>& source,
                     std::span<Device* const> devices) {
  if (std::optional<RouteInfo> simulated = RouteWithoutInterface(peer, source, devices))
    return *simulated;
  RouteInfo route{.source = RouteSource(peer, source)};
  if (!route.source) return route;
  route.interface = InterfaceWith(*route.source);
  for (Device* device : devices) {
    for (uint8_t port = 1; port <= device->info().ports && port != 0; ++port) {
      for (const GidEntry& entry : device->QueryGids(port).value_or(std::vector<GidEntry>())) {
        const bool roce = entry.type != GidType::kInfiniBand;
        if (roce ? entry.interface != route.interface : !SharesHardware(route.interface, device->info().name))
          continue;
        if (route.gid && route.gid->type >= entry.type) continue;
        route.device = device->info().name;
        route.port = port;
        if (!roce || entry.gid == route.source->ip) route.gid = entry;
      }
    }
  }
  return route;
}

absl::Status ExplainNoDevice(bool have_verbs_devices) {
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator("/dev/infiniband", error)) {
    const std::string name = file.path().filename();
    if ((name.starts_with("uverbs") || name == "rdma_cm") &&
        access(file.path().c_str(), R_OK | W_OK) != 0)
      return ErrnoStatus(EACCES, "cannot open " + file.path().string());
  }
  return ErrnoStatus(
      ENODEV, have_verbs_devices
                  ? "no RDMA device for the connection manager, which needs the rdma_ucm module"
                  : "no RDMA device");
}

std::optional<uint64_t> MemlockLimit() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct capabilities[2] = {};
  if (syscall(SYS_capget, &header, capabilities) == 0 &&
      (capabilities[0].effective >> CAP_IPC_LOCK & 1) != 0)
    return std::nullopt;
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
    return std::nullopt;
  return limit.rlim_cur;
}

}  // namespace simverbs::ibverbs
