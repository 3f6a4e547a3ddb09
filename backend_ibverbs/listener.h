// A listener over librdmacm's ids, whose contexts point back to it as an EventSource<CmEvent>. The
// IPv6 wildcard has an id for each family, because on iWARP one does not hear the other's clients.
#pragma once

#include <deque>
#include <vector>

#include "connection.h"

namespace simverbs::ibverbs {

class IbvListener final : public Listener {
 public:
  static absl::StatusOr<std::unique_ptr<Listener>> Open(CmChannel& channel,
                                                        const SocketAddress& address, int backlog,
                                                        rdma_port_space space = RDMA_PS_TCP);
  IbvListener(CmChannel& channel, rdma_port_space space) : channel_(channel), space_(space) {}
  ~IbvListener() override;

  SocketAddress address() const override { return AddressIn(rdma_get_local_addr(ids_.front())); }
  std::optional<ConnectRequest> TakeRequest() override;
  void Add(ConnectRequest request);

 private:
  absl::Status Bind(const SocketAddress& address);
  absl::Status BindBothFamilies(const SocketAddress& wildcard);
  void DestroyIds();

  CmChannel& channel_;
  const rdma_port_space space_;
  std::vector<rdma_cm_id*> ids_;
  std::deque<ConnectRequest> requests_;
};

}  // namespace simverbs::ibverbs
