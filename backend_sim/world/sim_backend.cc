#include "sim_backend.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "modelled_gpu.h"
#include "sim_connection.h"
#include "simulation.h"
#include "simverbs/errors.h"

namespace simverbs::sim {

SimBackend::SimBackend(Simulation& simulation, const DeviceView& host)
    : simulation(simulation), core(simulation.core), host(host), device(*this) {}

void SimBackend::Wait(Time until) { simulation.Wait(*this, until); }

void SimBackend::EndWait() { simulation.MakeReady(*this); }

absl::StatusOr<std::vector<Device*>> SimBackend::Devices() {
  if (host.removed) return NoDeviceStatus(NoDevice::kNoneInstalled, "no RDMA device");
  return std::vector<Device*>{&device};
}

absl::StatusOr<std::vector<Gpu*>> SimBackend::Gpus(GpuKind kind) {
  if (kind == GpuKind::kCuda) return cuda_gpus_.All();
  if (host.config.gpus == 0) return ErrnoStatus(ENODEV, "the simulated host's GPUs");
  std::vector<Gpu*> gpus;
  for (uint32_t index = 0; index < host.config.gpus; ++index) {
    if (modelled_gpus_.size() == index)
      modelled_gpus_.push_back(MakeModelledGpu(host.config, index));
    gpus.push_back(modelled_gpus_[index].get());
  }
  return gpus;
}

Made<CmIdHandle> SimBackend::CreateId(PortSpace space) {
  return core.CreateCmId(host.index, space,
                         space == PortSpace::kUdp ? QpType::kDatagram : QpType::kReliable);
}

absl::StatusOr<std::unique_ptr<Listener>> SimBackend::ListenIn(PortSpace space,
                                                               const SocketAddress& address,
                                                               int backlog) {
  const Made<CmIdHandle> id = CreateId(space);
  if (id.error != 0) return ErrnoStatus(id.error, "create_id");
  std::unique_ptr<Listener> listener = std::make_unique<SimListener>(*this, id.handle);
  core.CmSetOptions(id.handle, {.both_families = true});
  SIMVERBS_RETURN_IF_ERROR(ErrnoStatus(core.CmBind(id.handle, address), "bind_addr"));
  SIMVERBS_RETURN_IF_ERROR(ErrnoStatus(core.CmListen(id.handle, backlog), "listen"));
  return listener;
}

absl::StatusOr<std::unique_ptr<Connection>> SimBackend::ResolveIn(
    PortSpace space, const SocketAddress& peer, const std::optional<SocketAddress>& source,
    Duration timeout) {
  const Made<CmIdHandle> id = CreateId(space);
  if (id.error != 0) return ErrnoStatus(id.error, "create_id");
  std::unique_ptr<Connection> connection = std::make_unique<SimConnection>(*this, id.handle);
  if (source) SIMVERBS_RETURN_IF_ERROR(ErrnoStatus(core.CmBind(id.handle, *source), "bind_addr"));
  SIMVERBS_RETURN_IF_ERROR(
      ErrnoStatus(core.CmResolveAddress(id.handle, peer, timeout), "resolve_addr"));
  return connection;
}

absl::StatusOr<std::unique_ptr<Listener>> SimBackend::Listen(const SocketAddress& address,
                                                             int backlog) {
  return ListenIn(PortSpace::kTcp, address, backlog);
}

absl::StatusOr<std::unique_ptr<Listener>> SimBackend::ListenForDatagrams(
    const SocketAddress& address, int backlog) {
  return ListenIn(PortSpace::kUdp, address, backlog);
}

absl::StatusOr<std::unique_ptr<Connection>> SimBackend::Resolve(
    const SocketAddress& peer, const std::optional<SocketAddress>& source, Duration timeout) {
  return ResolveIn(PortSpace::kTcp, peer, source, timeout);
}

absl::StatusOr<std::unique_ptr<Connection>> SimBackend::ResolveForDatagrams(
    const SocketAddress& peer, const std::optional<SocketAddress>& source, Duration timeout) {
  return ResolveIn(PortSpace::kUdp, peer, source, timeout);
}

RouteInfo SimBackend::LookUpRoute(const SocketAddress& peer,
                                  const std::optional<SocketAddress>& source) {
  RouteInfo route{.source = core.SourceAddress(host.index, peer)};
  if (!route.source) return route;
  if (source && std::ranges::count(host.port.addresses, source->ip) != 0)
    route.source->ip = source->ip;
  if (peer.is_loopback()) {
    route.interface = "lo";
    return route;
  }
  route.interface = host.is_roce() ? "eth0" : "ib0";
  if (host.removed) return route;
  route.device = host.config.device;
  route.port = 1;
  const absl::StatusOr<std::vector<GidEntry>> gids = device.QueryGids(1);
  for (const GidEntry& entry : *gids) {
    if (entry.type == GidType::kInfiniBand || entry.gid == route.source->ip || !route.gid)
      route.gid = entry;
  }
  return route;
}

}  // namespace simverbs::sim
