// The connection manager before a connection: ports, listeners, addresses and routes.
#include <algorithm>

#include "backend_sim/core/cm.h"
#include "backend_sim/core/fabric.h"

namespace simverbs::sim {
namespace {

constexpr uint16_t kFirstEphemeralPort = 32768;
constexpr uint16_t kEphemeralPorts = 32768;
constexpr Duration kResolveDelay = std::chrono::microseconds(2);
constexpr Duration kNeighbourRetry = std::chrono::milliseconds(250);
constexpr uint32_t kDefaultBacklog = 1024;

// Whether an id bound to `bound` also answers for `address`.
bool Covers(const SocketAddress& bound, bool ipv6_only, const SocketAddress& address) {
  if (bound.ip == address.ip) return true;
  if (!bound.is_wildcard()) return false;
  return bound.is_ipv4() == address.is_ipv4() || (!bound.is_ipv4() && !ipv6_only);
}

// Subnets are /24 and /64.
bool SameSubnet(const Gid& a, const Gid& b) {
  return IsMappedIpv4(a) == IsMappedIpv4(b) &&
         std::equal(a.begin(), a.begin() + (IsMappedIpv4(a) ? 15 : 8), b.begin());
}

int TakePort(CmId& id, SocketAddress address) {
  Host& host = *id.host;
  for (uint32_t tries = 0; address.port == 0; ++tries) {
    if (tries == kEphemeralPorts) return EADDRNOTAVAIL;
    const auto port =
        static_cast<uint16_t>(kFirstEphemeralPort + host.next_port++ % kEphemeralPorts);
    if (!host.ports.contains(port)) address.port = port;
  }
  for (auto [at, end] = host.ports.equal_range(address.port); at != end; ++at) {
    const SocketAddress& other = at->second->local;
    if (other.ip == address.ip) return EADDRINUSE;
    if (Covers(other, at->second->ipv6_only, address) || Covers(address, id.ipv6_only, other))
      return EADDRNOTAVAIL;
  }
  host.ports.emplace(address.port, &id);
  id.local = address;
  id.bound = true;
  return 0;
}

}  // namespace

bool HasAddress(const Host& host, const SocketAddress& address) {
  return std::count(host.addresses.begin(), host.addresses.end(), address.ip) != 0;
}

std::optional<SocketAddress> SourceAddress(const Core& core, const Host& host,
                                           const SocketAddress& peer) {
  if (peer.is_loopback()) return SocketAddress{.ip = peer.ip};
  const auto owner = core.hosts_by_address.find(peer.ip);
  if (owner != core.hosts_by_address.end() && owner->second == &host)
    return SocketAddress{.ip = peer.ip};
  for (const Gid& own : host.addresses) {
    if (SameSubnet(own, peer.ip) ||
        (owner != core.hosts_by_address.end() && IsMappedIpv4(own) == peer.is_ipv4()))
      return SocketAddress{.ip = own};
  }
  return std::nullopt;
}

Path PathOf(const Core& core, const CmId& id) {
  const Host& host = *id.host;
  if (host.config.link_layer == LinkLayer::kInfiniBand) {
    const auto peer = core.hosts_by_address.find(id.peer.ip);
    return {.lid = id.route.destination != nullptr       ? id.route.destination->lid
                   : peer != core.hosts_by_address.end() ? peer->second->lid
                                                         : uint16_t{0}};
  }
  const auto index = std::find(host.gids.begin(), host.gids.end(), id.local.ip) - host.gids.begin();
  return {
      .gid = id.peer.ip, .source_gid_index = static_cast<uint8_t>(index), .traffic_class = id.tos};
}

Made<CmId> CreateCmId(Core& core, Host& host) {
  if (const int error = core.Enter(host, Call::kCreateId)) return {.error = error};
  const Made<CmId> made =
      core.Create(core.cm_ids, host, ObjectKind::kCmId, HandleTable<CmId>::kCapacity);
  if (made.object != nullptr) made.object->timer.Bind<OnCmTimer>(made.object);
  return made;
}

int CmBind(Core& core, CmId& id, const SocketAddress& address) {
  if (const int error = core.Enter(*id.host, Call::kBindAddr)) return error;
  if (id.bound || id.state != CmId::State::kIdle) return EINVAL;
  if (!address.is_wildcard() && !address.is_loopback() && !HasAddress(*id.host, address))
    return EADDRNOTAVAIL;
  return TakePort(id, address);
}

void ReleasePort(CmId& id) {
  if (!id.bound) return;
  auto at = id.host->ports.lower_bound(id.local.port);
  while (at->second != &id) ++at;
  id.host->ports.erase(at);
}

int CmListen(Core& core, CmId& id, int backlog) {
  if (const int error = core.Enter(*id.host, Call::kListen)) return error;
  if (id.state != CmId::State::kIdle) return EINVAL;
  if (const int error = id.bound ? 0 : TakePort(id, *SocketAddress::Parse("0.0.0.0"))) return error;
  id.state = CmId::State::kListening;
  id.backlog_left = backlog > 0 ? static_cast<uint32_t>(backlog) : kDefaultBacklog;
  return 0;
}

CmId* FindListener(const Host& host, const SocketAddress& address) {
  for (auto [at, end] = host.ports.equal_range(address.port); at != end; ++at) {
    if (at->second->state == CmId::State::kListening &&
        Covers(at->second->local, at->second->ipv6_only, address))
      return at->second;
  }
  return nullptr;
}

int CmResolveAddress(Core& core, CmId& id, const SocketAddress& peer, Duration timeout) {
  if (const int error = core.Enter(*id.host, Call::kResolveAddr)) return error;
  if (id.state != CmId::State::kIdle) return EINVAL;
  const std::optional<SocketAddress> source = SourceAddress(core, *id.host, peer);
  if (!source) return ENETUNREACH;
  if (const int error = id.bound ? 0 : TakePort(id, *source)) return error;
  if (id.local.is_wildcard()) id.local.ip = source->ip;
  if (id.local.is_ipv4() != peer.is_ipv4()) return EINVAL;
  id.peer = peer;
  id.state = CmId::State::kResolvingAddress;
  id.give_up_at = After(core.now, timeout);
  core.Schedule(id.timer, core.now + kResolveDelay);
  return 0;
}

int CmResolveRoute(Core& core, CmId& id) {
  if (const int error = core.Enter(*id.host, Call::kResolveRoute)) return error;
  if (id.state != CmId::State::kAddressResolved) return EINVAL;
  if (id.route.destination == nullptr) return ENODEV;  // The loopback interface has no GID.
  id.route.traffic_class = id.tos;
  id.state = CmId::State::kResolvingRoute;
  core.Schedule(id.timer, core.now + kResolveDelay);
  return 0;
}

void OnResolveTimer(Core& core, CmId& id) {
  if (id.state == CmId::State::kResolvingRoute) {
    id.state = CmId::State::kRouteResolved;
    return RaiseCm(core, id, {.type = CmEventType::kRouteResolved});
  }
  const bool loopback = id.peer.is_loopback() || id.local.is_loopback();
  if (!loopback) id.route = FindRoute(core, *id.host, PathOf(core, id));
  if (loopback || (id.host->reachable() && id.route.destination != nullptr &&
                   id.route.destination->reachable())) {
    id.state = CmId::State::kAddressResolved;
    return RaiseCm(core, id, {.type = CmEventType::kAddressResolved});
  }
  if (core.now < id.give_up_at)
    return core.Schedule(id.timer, std::min(id.give_up_at, core.now + kNeighbourRetry));
  id.state = CmId::State::kIdle;
  RaiseCm(core, id, {.type = CmEventType::kAddressError, .status = -ETIMEDOUT});
}

}  // namespace simverbs::sim
