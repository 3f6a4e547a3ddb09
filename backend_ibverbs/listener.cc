#include "listener.h"

#include "results.h"

namespace simverbs::ibverbs {

absl::StatusOr<std::unique_ptr<Listener>> IbvListener::Open(CmChannel& channel,
                                                            const SocketAddress& address,
                                                            int backlog, rdma_port_space space) {
  auto listener = std::make_unique<IbvListener>(channel, space);
  const bool both = address.is_wildcard() && !address.is_ipv4();
  SIMVERBS_RETURN_IF_ERROR(both ? listener->BindBothFamilies(address) : listener->Bind(address));
  for (rdma_cm_id* id : listener->ids_)
    SIMVERBS_RETURN_IF_ERROR(FromMinusOne(rdma_listen(id, backlog), "rdma_listen"));
  return listener;
}

IbvListener::~IbvListener() {
  requests_.clear();
  DestroyIds();
}

void IbvListener::DestroyIds() {
  for (rdma_cm_id* id : ids_) rdma_destroy_id(id);
  ids_.clear();
}

absl::Status IbvListener::Bind(const SocketAddress& address) {
  rdma_cm_id* id = nullptr;
  SIMVERBS_ASSIGN_OR_RETURN(id, channel_.CreateId(space_));
  id->context = static_cast<EventSource*>(this);
  ids_.push_back(id);
  if (int only = 1; address.is_wildcard() && !address.is_ipv4()) {
    SIMVERBS_RETURN_IF_ERROR(
        FromMinusOne(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof only),
                     "rdma_set_option"));
  }
  sockaddr_storage local = address.ToSockaddr();
  return FromMinusOne(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&local)), "rdma_bind_addr");
}

absl::Status IbvListener::BindBothFamilies(const SocketAddress& wildcard) {
  // The kernel picks a port that is free in every family, but another program may then take it.
  constexpr int kTriesForAnyPort = 8;
  for (int tries = 1;; ++tries) {
    SIMVERBS_RETURN_IF_ERROR(Bind(wildcard));
    absl::Status status = Bind(*SocketAddress::Parse("0.0.0.0", address().port));
    if (status.ok() || wildcard.port != 0 || tries == kTriesForAnyPort) return status;
    DestroyIds();
  }
}

std::optional<ConnectRequest> IbvListener::TakeRequest() {
  if (requests_.empty()) return std::nullopt;
  ConnectRequest request = std::move(requests_.front());
  requests_.pop_front();
  return request;
}

void IbvListener::Add(ConnectRequest request) {
  requests_.push_back(std::move(request));
  WakeOwner();
}

}  // namespace simverbs::ibverbs
