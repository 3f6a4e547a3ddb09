// From a path to the host at its far end.
#include <algorithm>

#include "backend_sim/core/fabric.h"
#include "backend_sim/core/format.h"

namespace simverbs::sim {

int CheckPath(const Core& core, const Host& host, const Path& path, const char* what) {
  const auto refuse = [&](const std::string& why, int error = EINVAL) {
    return core.Report(host, MisuseKind::kBadCall, std::string(what) + " " + why, error);
  };
  if (path.port != 1) return refuse(Format("names port %u; the device has only port 1", path.port));
  if (host.config.link_layer == LinkLayer::kEthernet) {
    if (!path.gid) return refuse("has no GID, which RoCE needs (is_global)");
    if (*path.gid == Gid{}) return refuse("has an all-zero GID, which RoCE cannot route to");
  }
  if (path.gid && path.source_gid_index >= host.gids.size())
    return refuse(Format("names source GID %u, which is empty", path.source_gid_index), ENODATA);
  return 0;
}

Route FindRoute(const Core& core, const Host& source, const Path& path) {
  Route route{.source_gid = &source.gids[path.gid ? path.source_gid_index : 0],
              .traffic_class = path.traffic_class,
              .hop_limit = path.hop_limit,
              .global = path.gid.has_value()};
  Host* host = nullptr;
  if (source.config.link_layer == LinkLayer::kInfiniBand) {
    route.framing_bytes = route.global ? 54 : 14;
    if (path.lid >= 1 && path.lid <= core.hosts.size()) host = core.hosts[path.lid - 1].get();
  } else {
    route.framing_bytes = IsMappedIpv4(*path.gid) ? 32 : 52;
    if (const auto found = core.hosts_by_address.find(*path.gid);
        found != core.hosts_by_address.end())
      host = found->second;
  }
  if (host == nullptr || host->config.link_layer != source.config.link_layer) return route;
  const auto gid =
      path.gid ? std::find(host->gids.begin(), host->gids.end(), *path.gid) : host->gids.begin();
  if (gid == host->gids.end()) return route;
  route.destination = host;
  route.destination_gid = &*gid;
  return route;
}

Route ReverseRoute(const Packet& packet) {
  Route route = packet.route;
  route.destination = packet.source;
  std::swap(route.source_gid, route.destination_gid);
  return route;
}

}  // namespace simverbs::sim
