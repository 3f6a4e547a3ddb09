// librdmacm's ids, up to a resolved route. One process sees every host's device, so an id has no
// host until it has an address: it then gets an end in the core, or for the wildcard one on each.
#include "backend_ibverbs/convert.h"
#include "backend_sim/core/cm.h"
#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

// The host that owns the address. For any other, the first host is as good as the rest.
sim::Host& HostFor(const sim::Core& core, const SocketAddress& address) {
  const auto found = core.hosts_by_address.find(address.ip);
  return found != core.hosts_by_address.end() ? *found->second : *core.hosts[0];
}

int AddEnd(sim::Core& core, Id& id, sim::Host& host) {
  const auto [end, error] = CreateCmId(core, host);
  if (end == nullptr) return error;
  end->owner = static_cast<Proxy*>(&id);
  end->tos = id.tos;
  end->ipv6_only = id.ipv6_only;
  end->ack_timeout = id.ack_timeout;
  id.ends.push_back(end);
  return 0;
}

void DropEnds(sim::Core& core, Id& id, const sim::Host* but = nullptr) {
  std::erase_if(id.ends, [&](sim::CmId* end) {
    if (end->host == but) return false;
    DestroyCmId(core, *end);
    return true;
  });
}

int Bind(sim::Core& core, Id& id, SocketAddress address) {
  if (!id.ends.empty()) return EINVAL;
  int error = 0;
  for (const auto& host : core.hosts) {
    if (error != 0 || (!address.is_wildcard() && host.get() != &HostFor(core, address))) continue;
    if (address.is_wildcard() && host->removed) continue;
    error = AddEnd(core, id, *host);
    if (error == 0) error = CmBind(core, *id.ends.back(), address);
    if (error == 0) address.port = id.ends.back()->local.port;
  }
  if (error != 0) DropEnds(core, id);
  return error == 0 && id.ends.empty() ? ENODEV : error;
}

int Resolve(sim::Core& core, Id& id, const sockaddr* from, const sockaddr* to, int timeout_ms) {
  const std::optional<SocketAddress> peer = SocketAddress::FromSockaddr(to);
  const std::optional<SocketAddress> source = SocketAddress::FromSockaddr(from);
  if (!peer) return to == nullptr ? EINVAL : EAFNOSUPPORT;
  const bool fresh = id.ends.empty();
  if (!fresh && id.ends[0]->state != sim::CmId::State::kIdle) return EINVAL;
  if (const int error = !fresh   ? 0
                        : source ? Bind(core, id, *source)
                                 : AddEnd(core, id, HostFor(core, *peer)))
    return error;
  if (id.ends.size() > 1) DropEnds(core, id, &HostFor(core, *peer));
  const int error = id.ends.empty()
                        ? ENODEV
                        : CmResolveAddress(core, *id.ends[0], *peer,
                                           std::chrono::milliseconds(std::max(timeout_ms, 0)));
  if (error != 0 && fresh) DropEnds(core, id);
  return error;
}

// The context and protection domain that ids share. Faults and the leak report do not count them.
ibv_context* CmContext(Guard& guard, Device& device) {
  if (device.cm_context == nullptr) device.cm_context = OpenContext(guard, device);
  if (device.cm_context == nullptr || device.cm_pd != nullptr) return device.cm_context;
  sim::Injector* injector = std::exchange(guard.core().injector, nullptr);
  device.cm_pd = AllocatePd(guard, *guard->Find<Context>(device.cm_context));
  guard.core().injector = injector;
  if (device.cm_pd != nullptr) --device.host->live[static_cast<size_t>(sim::ObjectKind::kPd)];
  return device.cm_context;
}

void DescribePath(const sim::CmId& end, Id& id) {
  const sim::Host& peer = *end.route.destination;
  ibv_sa_path_rec& path = id.path;
  std::ranges::copy(*end.route.source_gid, path.sgid.raw);
  std::ranges::copy(*end.route.destination_gid, path.dgid.raw);
  path.slid = htobe16(end.host->lid);
  path.dlid = htobe16(peer.lid);
  path.pkey = 0xffff;
  path.hop_limit = end.route.hop_limit;
  path.traffic_class = end.route.traffic_class;
  path.reversible = path.numb_path = 1;
  path.mtu = static_cast<uint8_t>(ibverbs::MtuCode(peer.config.mtu_bytes));
  path.rate = IBV_RATE_100_GBPS;
  id.raw.route.addr.addr.ibaddr = {path.sgid, path.dgid, path.pkey};
  if (end.state < sim::CmId::State::kRouteResolved) return;
  id.raw.route.path_rec = &path;
  id.raw.route.num_paths = 1;
}

void DestroyId(Guard& guard, Id& id) {
  DropEnds(guard.core(), id);
  for (CmEventProxy* event :
       id.channel->events.Extract([&](const CmEventProxy* each) { return each->payer == &id; })) {
    if (event->subject != &id) DestroyId(guard, *event->subject);  // A request that nobody read.
    guard->Retire(*event);
  }
  if (id.synchronous) CloseCmChannel(guard, *id.channel);
  guard->Retire(id);
}

}  // namespace

void Refresh(Guard& guard, Id& id) {
  if (id.ends.empty()) return;
  const sim::CmId& end = *id.ends[0];
  rdma_cm_id& raw = id.raw;
  rdma_addr& address = raw.route.addr;
  const bool resolved = end.state >= sim::CmId::State::kAddressResolved;
  address.src_storage = end.local.ToSockaddr();
  if (resolved) address.dst_storage = end.peer.ToSockaddr();
  if (end.route.destination != nullptr && raw.route.num_paths == 0) DescribePath(end, id);
  if (const sim::Qp* qp = guard.core().qps.Find(end.qp))
    As<QpProxy>(*qp).qp()->state = static_cast<ibv_qp_state>(qp->state);
  if (raw.verbs != nullptr || !(resolved || HasAddress(*end.host, end.local))) return;
  raw.verbs = CmContext(guard, DeviceOf(*end.host));
  raw.pd = raw.pd != nullptr ? raw.pd : DeviceOf(*end.host).cm_pd;
  raw.port_num = 1;
}

extern "C" {

ibv_context** rdma_get_devices(int* count) {
  Guard guard;
  auto** list = new ibv_context*[guard->devices.size() + 1]();
  int listed = 0;
  for (Device& device : guard->devices) {
    if (ibv_context* context = device.host->removed ? nullptr : CmContext(guard, device))
      list[listed++] = context;
  }
  if (count != nullptr) *count = listed;
  return list;
}

void rdma_free_devices(ibv_context** list) { delete[] list; }

int rdma_create_id(rdma_event_channel* raw_channel, rdma_cm_id** out, void* context,
                   rdma_port_space space) {
  if (space != RDMA_PS_TCP) return MinusOne(EOPNOTSUPP);
  Guard guard;
  auto* channel = raw_channel != nullptr ? guard->Find<CmChannel>(raw_channel) : nullptr;
  if (out == nullptr || (raw_channel != nullptr && channel == nullptr)) return MinusOne(EINVAL);
  auto& id = guard->Make<Id>(nullptr);
  if (const int error = Migrate(guard, id, channel)) {
    guard->Retire(id);
    return MinusOne(error);
  }
  id.raw.context = context;
  id.raw.ps = space;
  id.raw.qp_type = IBV_QPT_RC;
  *out = &id.raw;
  return 0;
}

int rdma_destroy_id(rdma_cm_id* raw) {
  Guard guard;
  for (int naps = 0;; guard.AwaitAcknowledgement(naps++)) {
    auto* id = guard->Find<Id>(raw);
    if (id == nullptr) return MinusOne(EINVAL);
    if (raw->event != nullptr) Acknowledge(guard, std::exchange(raw->event, nullptr));
    if (id->unacknowledged > 0) continue;
    DestroyId(guard, *id);
    return 0;
  }
}

int rdma_set_option(rdma_cm_id* raw, int level, int name, void* value, size_t bytes) {
  Guard guard;
  auto* id = guard->Find<Id>(raw);
  const bool flag = name == RDMA_OPTION_ID_REUSEADDR || name == RDMA_OPTION_ID_AFONLY;
  if (level != RDMA_OPTION_ID || name < 0 || name > RDMA_OPTION_ID_ACK_TIMEOUT)
    return MinusOne(EOPNOTSUPP);
  if (id == nullptr || value == nullptr || bytes != (flag ? sizeof(int) : 1))
    return MinusOne(EINVAL);
  if (name == RDMA_OPTION_ID_AFONLY) id->ipv6_only = *static_cast<int*>(value) != 0;
  if (flag) return 0;  // A port is free again at once.
  const uint8_t byte = *static_cast<uint8_t*>(value);
  if (name == RDMA_OPTION_ID_TOS) id->tos = byte;
  if (name == RDMA_OPTION_ID_ACK_TIMEOUT) id->ack_timeout = byte;
  for (sim::CmId* end : id->ends) {
    if (name == RDMA_OPTION_ID_TOS) end->tos = byte;
    end->ack_timeout = id->ack_timeout;
  }
  return 0;
}

int rdma_bind_addr(rdma_cm_id* raw, sockaddr* raw_address) {
  Guard guard;
  auto* id = guard->Find<Id>(raw);
  const std::optional<SocketAddress> address = SocketAddress::FromSockaddr(raw_address);
  if (id == nullptr || !address) return MinusOne(EINVAL);
  const int error = Bind(guard.core(), *id, *address);
  Refresh(guard, *id);
  return MinusOne(error);
}

int rdma_listen(rdma_cm_id* raw, int backlog) {
  Guard guard;
  auto* id = guard->Find<Id>(raw);
  if (id == nullptr) return MinusOne(EINVAL);
  int error = id->ends.empty() ? Bind(guard.core(), *id, *SocketAddress::Parse("0.0.0.0")) : 0;
  for (sim::CmId* end : id->ends)
    error = error != 0 ? error : CmListen(guard.core(), *end, backlog);
  Refresh(guard, *id);
  return MinusOne(error);
}

int rdma_resolve_addr(rdma_cm_id* raw, sockaddr* from, sockaddr* to, int timeout_ms) {
  {
    Guard guard;
    auto* id = guard->Find<Id>(raw);
    if (const int error = id != nullptr ? Resolve(guard.core(), *id, from, to, timeout_ms) : EINVAL)
      return MinusOne(error);
  }
  return Complete(raw);
}

int rdma_resolve_route(rdma_cm_id* raw, int /*timeout_ms*/) {
  return OnEnd(raw,
               [](Guard& guard, sim::CmId& end) { return CmResolveRoute(guard.core(), end); }) != 0
             ? -1
             : Complete(raw);
}

// Both families keep the port in the same place.
__be16 rdma_get_src_port(rdma_cm_id* id) { return id->route.addr.src_sin.sin_port; }
__be16 rdma_get_dst_port(rdma_cm_id* id) { return id->route.addr.dst_sin.sin_port; }

}  // extern "C"
}  // namespace simverbs::preload
