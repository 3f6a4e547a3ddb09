#include "backend_sim/sim_backend.h"

#include "backend_sim/core/cm.h"
#include "backend_sim/sim_connection.h"
#include "backend_sim/simulation.h"

namespace simverbs::sim {

SimBackend::SimBackend(Simulation& simulation, Host& host)
    : simulation(simulation), core(simulation.core), host(host), device(core, host) {
  host.owner = this;
}

void SimBackend::Wait(Time until) { simulation.Wait(*this, until); }

absl::StatusOr<std::vector<Device*>> SimBackend::Devices() {
  if (host.removed) return NoDeviceStatus(NoDevice::kNoneInstalled, "no RDMA device");
  return std::vector<Device*>{&device};
}

absl::StatusOr<std::unique_ptr<Listener>> SimBackend::Listen(const SocketAddress& address,
                                                             int backlog) {
  const Made<CmId> id = CreateCmId(core, host);
  if (id.object == nullptr) return ErrnoStatus(id.error, "create_id");
  std::unique_ptr<Listener> listener = WrapListener(*this, *id.object);
  SIMVERBS_RETURN_IF_ERROR(ErrnoStatus(CmBind(core, *id.object, address), "bind_addr"));
  SIMVERBS_RETURN_IF_ERROR(ErrnoStatus(CmListen(core, *id.object, backlog), "listen"));
  return listener;
}

absl::StatusOr<std::unique_ptr<Connection>> SimBackend::Resolve(
    const SocketAddress& peer, const std::optional<SocketAddress>& source, Duration timeout) {
  const Made<CmId> id = CreateCmId(core, host);
  if (id.object == nullptr) return ErrnoStatus(id.error, "create_id");
  std::unique_ptr<Connection> connection = WrapConnection(*this, *id.object);
  if (source) SIMVERBS_RETURN_IF_ERROR(ErrnoStatus(CmBind(core, *id.object, *source), "bind_addr"));
  SIMVERBS_RETURN_IF_ERROR(
      ErrnoStatus(CmResolveAddress(core, *id.object, peer, timeout), "resolve_addr"));
  return connection;
}

RouteInfo SimBackend::LookUpRoute(const SocketAddress& peer,
                                  const std::optional<SocketAddress>& source) {
  RouteInfo route{.source = SourceAddress(core, host, peer)};
  if (!route.source) return route;
  if (source && HasAddress(host, *source)) route.source->ip = source->ip;
  const bool roce = host.config.link_layer == LinkLayer::kEthernet;
  route.interface = peer.is_loopback() ? "lo" : roce ? "eth0" : "ib0";
  if (peer.is_loopback() || host.removed) return route;
  route.device = host.config.device;
  route.port = 1;
  const auto gids = device.QueryGids(1);
  for (const GidEntry& entry : *gids) {
    if (!roce || entry.gid == route.source->ip) route.gid = entry;
  }
  return route;
}

}  // namespace simverbs::sim
