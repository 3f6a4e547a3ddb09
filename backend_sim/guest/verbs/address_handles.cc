// Address handles, also for the way back to the sender of a datagram.
#include <endian.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "simverbs/ibv_structs/convert.h"
#include "verbs/entry_points.h"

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

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  Session session;
  const auto made =
      session.Ask(channel::CreateAh{HandleIn<sim::PdHandle>(pd), ibverbs::FromIbv(*attr)});
  if (made.error != 0) return Null(made.error);
  ibv_ah& ah = Keep(std::make_unique<ProxyOf<ibv_ah>>(), pd->context).raw;
  ah = {pd->context, pd, static_cast<uint32_t>(made.value)};
  return &ah;
}

int ibv_destroy_ah(ibv_ah* ah) { return Destroy<sim::AhHandle>(ah); }

int ibv_init_ah_from_wc(ibv_context* raw, uint8_t port, ibv_wc* wc, ibv_grh* grh,
                        ibv_ah_attr* attr) {
  Session session;
  const Context* context = FindContext(session, raw);
  if (context == nullptr) return MinusOne(EINVAL);
  Path path;
  if ((wc->wc_flags & IBV_WC_GRH) != 0) {
    Gid own{};
    path = ReplyPath(*grh, own);
    // On RoCE, a header that does not lead to UDP is that of RoCE v1.
    const bool is_v2 = IsMappedIpv4(own) || grh->next_hdr == IPPROTO_UDP;
    const std::vector<GidEntry> gids =
        session.AskQuietly(channel::QueryGids{context->handle}).value;
    const auto found = std::ranges::find_if(gids, [&](const GidEntry& entry) {
      return entry.gid == own && (entry.type == GidType::kRoceV2) == is_v2;
    });
    if (found == gids.end()) return MinusOne(ENOENT);
    path.source_gid_index = found->index;
  }
  path.lid = wc->slid;
  if (DeviceOf(raw).link_layer == LinkLayer::kInfiniBand) path.service_level = wc->sl;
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
