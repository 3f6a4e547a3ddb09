// librdmacm's socket-like calls: rdma_getaddrinfo, rdma_create_ep and rdma_get_request.
#include <netdb.h>

#include <cstring>

#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

constexpr int kResolveTimeoutMs = 2000;

struct AddressInfo {
  rdma_addrinfo raw;
  sockaddr_storage source;
  sockaddr_storage destination;
};

void Keep(const sockaddr* address, socklen_t bytes, sockaddr_storage& storage, sockaddr*& pointer,
          socklen_t& length) {
  if (address == nullptr || bytes == 0) return;
  length = std::min<socklen_t>(bytes, sizeof storage);
  pointer = static_cast<sockaddr*>(std::memcpy(&storage, address, length));
}

int SetUpEndpoint(rdma_cm_id* id, const rdma_addrinfo& info, ibv_pd* pd, ibv_qp_init_attr* attr) {
  if (attr != nullptr) attr->qp_type = static_cast<ibv_qp_type>(info.ai_qp_type);
  if ((info.ai_flags & RAI_PASSIVE) == 0) {
    if (rdma_resolve_addr(id, info.ai_src_addr, info.ai_dst_addr, kResolveTimeoutMs) != 0 ||
        rdma_resolve_route(id, kResolveTimeoutMs) != 0)
      return -1;
    return attr != nullptr ? rdma_create_qp(id, pd, attr) : 0;
  }
  if (rdma_bind_addr(id, info.ai_src_addr) != 0) return -1;
  Guard guard;
  if (pd != nullptr) id->pd = pd;
  if (attr != nullptr) guard->Find<Id>(id)->qp_for_requests = *attr;
  return 0;
}

void Abandon(rdma_cm_id* id) {
  const int error = errno;
  rdma_destroy_ep(id);
  errno = error;
}

}  // namespace

extern "C" {

int rdma_getaddrinfo(const char* node, const char* service, const rdma_addrinfo* given,
                     rdma_addrinfo** out) {
  if (node == nullptr && service == nullptr && given == nullptr) return MinusOne(EINVAL);
  const rdma_addrinfo hints = given != nullptr ? *given : rdma_addrinfo{};
  const bool passive = (hints.ai_flags & RAI_PASSIVE) != 0;
  const bool datagram = hints.ai_qp_type == IBV_QPT_UD || hints.ai_port_space == RDMA_PS_UDP;
  auto info = std::make_unique<AddressInfo>();
  rdma_addrinfo& raw = info->raw;
  raw.ai_flags = hints.ai_flags;
  raw.ai_family = hints.ai_family;
  raw.ai_qp_type = hints.ai_qp_type != 0 ? hints.ai_qp_type : datagram ? IBV_QPT_UD : IBV_QPT_RC;
  raw.ai_port_space = hints.ai_port_space != 0 ? hints.ai_port_space
                      : datagram               ? RDMA_PS_UDP
                                               : RDMA_PS_TCP;
  Keep(hints.ai_src_addr, hints.ai_src_len, info->source, raw.ai_src_addr, raw.ai_src_len);
  Keep(hints.ai_dst_addr, hints.ai_dst_len, info->destination, raw.ai_dst_addr, raw.ai_dst_len);
  if (node != nullptr || service != nullptr) {
    addrinfo wanted{};
    wanted.ai_flags =
        (passive ? AI_PASSIVE : 0) | ((hints.ai_flags & RAI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0);
    wanted.ai_family = hints.ai_family;
    wanted.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(node, service, &wanted, &found)) return error;
    raw.ai_family = found->ai_family;
    passive ? Keep(found->ai_addr, found->ai_addrlen, info->source, raw.ai_src_addr, raw.ai_src_len)
            : Keep(found->ai_addr, found->ai_addrlen, info->destination, raw.ai_dst_addr,
                   raw.ai_dst_len);
    freeaddrinfo(found);
  }
  *out = &info.release()->raw;
  return 0;
}

void rdma_freeaddrinfo(rdma_addrinfo* info) { delete reinterpret_cast<AddressInfo*>(info); }

int rdma_create_ep(rdma_cm_id** out, rdma_addrinfo* info, ibv_pd* pd, ibv_qp_init_attr* attr) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(nullptr, &id, nullptr, static_cast<rdma_port_space>(info->ai_port_space)) != 0)
    return -1;
  if (SetUpEndpoint(id, *info, pd, attr) != 0) {
    Abandon(id);
    return -1;
  }
  *out = id;
  return 0;
}

void rdma_destroy_ep(rdma_cm_id* id) {
  if (id->qp != nullptr) rdma_destroy_qp(id);
  if (id->srq != nullptr) rdma_destroy_srq(id);
  rdma_destroy_id(id);
}

int rdma_get_request(rdma_cm_id* raw, rdma_cm_id** out) {
  std::optional<ibv_qp_init_attr> attr;
  {
    Guard guard;
    const auto* listener = guard->Find<Id>(raw);
    if (listener == nullptr || !listener->synchronous) return MinusOne(EINVAL);
    attr = listener->qp_for_requests;
  }
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(raw->channel, &event) != 0) return -1;
  if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
    rdma_ack_cm_event(event);
    return MinusOne(EINVAL);
  }
  rdma_cm_id* id = event->id;
  id->event = event;
  if (attr && rdma_create_qp(id, raw->pd, &*attr) != 0) {
    Abandon(id);
    return -1;
  }
  *out = id;
  return 0;
}

}  // extern "C"
}  // namespace simverbs::preload
