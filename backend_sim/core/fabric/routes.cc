#include "fabric/routes.h"

#include <algorithm>
#include <cerrno>
#include <string>
#include <utility>

#include "hca/report.h"
#include "state.h"

namespace simverbs::sim {
namespace {

// The headers and CRCs around the transport's.
uint8_t FramingBytes(const Route& route) {
  if (route.gid_type == GidType::kInfiniBand) return route.global ? 54 : 14;
  if (route.gid_type == GidType::kRoceV1) return 44;
  return IsMappedIpv4(route.destination_gid) ? 32 : 52;
}

// RoCE v2 puts the two GIDs in one IP header. Empty if they fit there.
std::string WhyFamiliesDiffer(const Host& host, const Path& path) {
  const GidEntry& own = *GidAt(host.source_gids, path.source_gid_index);
  const bool to_ipv4 = IsMappedIpv4(*path.gid);
  if (own.type != GidType::kRoceV2 || IsMappedIpv4(own.gid) == to_ipv4) return "";
  const auto fitting = std::ranges::find_if(host.source_gids, [&](const GidEntry& entry) {
    return entry.type == own.type && entry.gid == host.addresses[to_ipv4 ? 0 : 1];
  });
  return Format(
      "has source GID %u, which is %s, and the %s destination %s; sgid_index %u would work",
      own.index, to_ipv4 ? "IPv6" : "IPv4", to_ipv4 ? "IPv4" : "IPv6",
      simverbs::ToString(*path.gid).c_str(), fitting->index);
}

// On RoCE the kernel looks up the peer's MAC address at once (ib_resolve_unicast_gid_dmac), unless
// it can read that from a link-local GID of RoCE v1.
int CheckNeighbour(const Host& host, const Path& path, const char* what) {
  const Gid& peer = *path.gid;
  const bool is_v1 = GidAt(host.source_gids, path.source_gid_index)->type == GidType::kRoceV1;
  const bool is_link_local = peer[0] == 0xfe && peer[1] == 0x80;
  if (host.core.fabric.HostAt(peer) != kNoHost || (is_v1 && is_link_local)) return 0;
  const bool on_link = std::ranges::any_of(
      host.source_gids, [&](const GidEntry& own) { return SameSubnet(own.gid, peer); });
  return Report(host, MisuseKind::kWrongPeer,
                std::string(what) + " leads nowhere, because no host has the GID " +
                    simverbs::ToString(peer) + (on_link ? "" : ", and there is no route to it"),
                on_link ? ETIMEDOUT : ENETUNREACH);
}

const Host* HostAtEndOf(const Host& source, const Path& path) {
  const State& core = source.core;
  const HostIndex index = source.is_roce() ? core.fabric.HostAt(*path.gid) : path.lid - 1U;
  if (index >= core.hosts.size()) return nullptr;
  const Host& host = *core.hosts[index];
  if (host.is_roce() != source.is_roce() || host.nic.iwarp != source.nic.iwarp) return nullptr;
  if (path.gid && std::ranges::count(host.source_gids, *path.gid, &GidEntry::gid) == 0)
    return nullptr;
  return &host;
}

}  // namespace

bool IsMulticast(const Gid& gid) {
  return gid[0] == 0xff || (IsMappedIpv4(gid) && gid[12] >> 4 == 0xe);
}

bool SameSubnet(const Gid& a, const Gid& b) {
  const int prefix_bytes = IsMappedIpv4(a) ? 15 : 8;
  return IsMappedIpv4(a) == IsMappedIpv4(b) &&
         std::equal(a.begin(), a.begin() + prefix_bytes, b.begin());
}

int CheckPath(const Host& host, const Path& path, const char* what) {
  const auto refuse = [&](const std::string& why, int error = EINVAL) {
    return Report(host, MisuseKind::kBadCall, std::string(what) + " " + why, error);
  };
  if (path.port != 1) return refuse(Format("names port %u; the device has only port 1", path.port));
  if (host.is_roce()) {
    if (!path.gid) return refuse("has no GID, which RoCE needs (is_global)");
    if (*path.gid == Gid{}) return refuse("has an all-zero GID, which RoCE cannot route to");
  }
  if (path.gid && GidAt(host.source_gids, path.source_gid_index) == nullptr)
    return refuse(Format("names source GID %u, which is empty", path.source_gid_index), ENODATA);
  if (host.is_roce() && !IsMulticast(*path.gid)) {
    if (const std::string why = WhyFamiliesDiffer(host, path); !why.empty()) return refuse(why);
    return CheckNeighbour(host, path, what);
  }
  return 0;
}

Route FindRoute(const Host& source, const Path& path) {
  const GidEntry& own = *GidAt(source.source_gids, path.gid ? path.source_gid_index : 0);
  Route route{.source_gid = own.gid,
              .destination_gid = path.gid.value_or(Gid{}),
              .traffic_class = path.traffic_class,
              .hop_limit = path.hop_limit,
              .global = path.gid.has_value(),
              .multicast = path.gid && IsMulticast(*path.gid),
              .gid_type = own.type};
  route.framing_bytes = FramingBytes(route);
  if (const Host* host = route.multicast ? nullptr : HostAtEndOf(source, path)) {
    route.destination = host->index;
    if (!path.gid) route.destination_gid = host->source_gids[0].gid;
  }
  return route;
}

Route ReverseRoute(const Packet& packet) {
  Route route = packet.route;
  route.destination = packet.source;
  std::swap(route.source_gid, route.destination_gid);
  return route;
}

}  // namespace simverbs::sim
