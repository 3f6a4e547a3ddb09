// Address handles, also for the way back to the sender of a datagram.
#include <endian.h>

#include <cstring>

#include "backend_ibverbs/convert.h"
#include "backend_sim/core/verbs.h"
#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

// Over IPv4 the 40 bytes are 20 zeros and then the IP header.
Path ReplyPath(const ibv_grh& grh, Gid& own) {
  std::array<uint8_t, kGrhBytes> bytes{};
  std::memcpy(bytes.data(), &grh, bytes.size());
  Path path{.gid = Gid{}, .hop_limit = 0xff};
  if (bytes[0] >> 4 == 6) {
    std::ranges::copy(grh.sgid.raw, path.gid->begin());
    std::ranges::copy(grh.dgid.raw, own.begin());
    path.traffic_class = static_cast<uint8_t>(be32toh(grh.version_tclass_flow) >> 20);
    path.flow_label = be32toh(grh.version_tclass_flow) & 0xfffff;
  } else {
    path.gid = own = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    std::copy_n(&bytes[32], 4, &(*path.gid)[12]);
    std::copy_n(&bytes[36], 4, &own[12]);
    path.traffic_class = bytes[21];
  }
  return path;
}

}  // namespace

extern "C" {

ibv_ah* ibv_create_ah(ibv_pd* raw, ibv_ah_attr* attr) {
  Guard guard;
  sim::Pd* pd = guard->Find(raw);
  if (pd == nullptr) return Null(EINVAL);
  const auto [address, error] = CreateAddress(guard.core(), *pd, ibverbs::FromIbv(*attr));
  if (address == nullptr) return Null(error);
  auto& domain = As<ProxyOf<ibv_pd>>(*pd);
  auto& proxy = guard->Make<ProxyOf<ibv_ah>>(domain.context, *address);
  proxy.raw = {domain.raw.context, &domain.raw, address->handle};
  return &proxy.raw;
}

int ibv_init_ah_from_wc(ibv_context* raw, uint8_t port, ibv_wc* wc, ibv_grh* grh,
                        ibv_ah_attr* attr) {
  Guard guard;
  const auto* context = guard->Find<Context>(raw);
  if (context == nullptr) return MinusOne(EINVAL);
  Path path;
  if ((wc->wc_flags & IBV_WC_GRH) != 0) {
    Gid own{};
    path = ReplyPath(*grh, own);
    const std::vector<Gid>& gids = context->host->gids;
    const auto found = std::ranges::find(gids, own);
    if (found == gids.end()) return MinusOne(ENOENT);
    path.source_gid_index = static_cast<uint8_t>(found - gids.begin());
  }
  path.lid = wc->slid;
  path.service_level = wc->sl;
  path.port = port;
  *attr = ibverbs::ToIbv(path);
  return 0;
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, uint8_t port) {
  ibv_ah_attr attr{};
  return ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr) == 0 ? ibv_create_ah(pd, &attr)
                                                                     : nullptr;
}

}  // extern "C"
}  // namespace simverbs::preload
