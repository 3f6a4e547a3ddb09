#include "fabric/routes.h"

#include <algorithm>
#include <utility>

namespace simverbs::sim {

bool IsMulticast(const Gid& gid) {
  return gid[0] == 0xff || (IsMappedIpv4(gid) && gid[12] >> 4 == 0xe);
}

bool SameSubnet(const Gid& a, const Gid& b) {
  const int prefix_bytes = IsMappedIpv4(a) ? 15 : 8;
  return IsMappedIpv4(a) == IsMappedIpv4(b) &&
         std::equal(a.begin(), a.begin() + prefix_bytes, b.begin());
}

uint8_t FramingBytes(const Route& route) {
  if (route.gid_type == GidType::kInfiniBand) return route.global ? 54 : 14;
  if (route.gid_type == GidType::kRoceV1) return 44;
  return IsMappedIpv4(route.destination_gid) ? 32 : 52;
}

Route ReverseRoute(const Packet& packet) {
  Route route = packet.route;
  route.destination = packet.source;
  std::swap(route.source_gid, route.destination_gid);
  return route;
}

}  // namespace simverbs::sim
