#include "backend_ibverbs/connection.h"

#include <algorithm>
#include <deque>

#include "backend_ibverbs/convert.h"
#include "backend_ibverbs/device.h"
#include "backend_ibverbs/queues.h"
#include "backend_ibverbs/results.h"

namespace simverbs::ibverbs {
namespace {

SocketAddress AddressIn(const sockaddr* address) {
  return SocketAddress::FromSockaddr(address).value_or(SocketAddress{});
}

class IbvConnection final : public Connection {
 public:
  IbvConnection(rdma_cm_id* id, const DeviceFinder& find_device)
      : id_(id), find_device_(find_device) {
    id->context = static_cast<EventSource*>(this);
  }
  ~IbvConnection() override { rdma_destroy_id(id_); }

  Device* device() override { return id_->verbs != nullptr ? find_device_(id_->verbs) : nullptr; }
  uint8_t port() const override { return id_->port_num; }
  SocketAddress local_address() const override { return AddressIn(rdma_get_local_addr(id_)); }
  SocketAddress peer_address() const override { return AddressIn(rdma_get_peer_addr(id_)); }

  absl::Status SetTypeOfService(uint8_t tos) override { return SetOption(RDMA_OPTION_ID_TOS, tos); }
  absl::Status SetAckTimeout(uint8_t exponent) override {
    return SetOption(RDMA_OPTION_ID_ACK_TIMEOUT, exponent);
  }

  absl::Status ResolveRoute(Duration timeout) override {
    return OnDevice("rdma_resolve_route",
                    [&] { return rdma_resolve_route(id_, TimeoutMs(timeout)); });
  }

  absl::StatusOr<std::unique_ptr<QueuePair>> CreateQueuePair(ProtectionDomain& pd,
                                                             const QpOptions& options) override {
    ibv_qp_init_attr init{};
    SIMVERBS_ASSIGN_OR_RETURN(init, InitAttributes(options));
    SIMVERBS_RETURN_IF_ERROR(
        OnDevice("rdma_create_qp", [&] { return rdma_create_qp(id_, RawPd(pd), &init); }));
    return std::make_unique<IbvQp>(id_->qp, init.cap, id_);
  }

  absl::StatusOr<QpAttributes> StepTo(QpState state) override {
    ibv_qp_attr attr{};
    attr.qp_state = static_cast<ibv_qp_state>(state);
    int mask = 0;
    SIMVERBS_RETURN_IF_ERROR(
        OnDevice("rdma_init_qp_attr", [&] { return rdma_init_qp_attr(id_, &attr, &mask); }));
    // The kernel's idea of the access flags includes one that a modify does not take back.
    attr.qp_access_flags &= static_cast<unsigned>(kRemoteAccess);
    return FromIbv(attr, mask);
  }

  absl::Status Establish() override {
    return OnDevice("rdma_establish", [&] { return rdma_establish(id_); });
  }

  absl::Status Connect(const ConnectParams& params) override {
    return Offer("rdma_connect", rdma_connect, params);
  }
  absl::Status Accept(const ConnectParams& params) override {
    return Offer("rdma_accept", rdma_accept, params);
  }

  absl::Status Reject(std::string_view private_data) override {
    if (private_data.size() > UINT8_MAX) return ErrnoStatus(EINVAL, "rdma_reject");
    return OnDevice("rdma_reject", [&] {
      return rdma_reject(id_, private_data.data(), static_cast<uint8_t>(private_data.size()));
    });
  }

  absl::Status Disconnect() override {
    return OnDevice("rdma_disconnect", [&] { return rdma_disconnect(id_); });
  }

 private:
  // librdmacm crashes on several calls to an id that has no device yet.
  template <typename Call>
  absl::Status OnDevice(const char* name, Call call) {
    return id_->verbs == nullptr ? ErrnoStatus(EINVAL, name) : FromMinusOne(call(), name);
  }

  absl::Status SetOption(int name, uint8_t value) {
    return FromMinusOne(rdma_set_option(id_, RDMA_OPTION_ID, name, &value, sizeof value),
                        "rdma_set_option");
  }

  absl::Status Offer(const char* name, int (*call)(rdma_cm_id*, rdma_conn_param*),
                     const ConnectParams& params) {
    if (params.private_data.size() > UINT8_MAX) return ErrnoStatus(EINVAL, name);
    rdma_conn_param raw{};
    raw.private_data = params.private_data.empty() ? nullptr : params.private_data.data();
    raw.private_data_len = static_cast<uint8_t>(params.private_data.size());
    raw.responder_resources = params.responder_reads;
    raw.initiator_depth = params.reads;
    raw.retry_count = params.retries;
    raw.rnr_retry_count = params.rnr_retries;
    raw.qp_num = params.qp_num;
    return OnDevice(name, [&] { return call(id_, &raw); });
  }

  rdma_cm_id* id_;
  const DeviceFinder& find_device_;
};

class IbvListener final : public Listener {
 public:
  explicit IbvListener(rdma_cm_id* id) : id_(id) { id->context = static_cast<EventSource*>(this); }
  ~IbvListener() override {
    requests_.clear();
    rdma_destroy_id(id_);
  }

  SocketAddress address() const override { return AddressIn(rdma_get_local_addr(id_)); }

  std::optional<ConnectRequest> TakeRequest() override {
    if (requests_.empty()) return std::nullopt;
    ConnectRequest request = std::move(requests_.front());
    requests_.pop_front();
    return request;
  }

  void Add(ConnectRequest request) {
    requests_.push_back(std::move(request));
    WakeOwner();
  }

 private:
  rdma_cm_id* id_;
  std::deque<ConnectRequest> requests_;
};

CmEvent FromRdma(const rdma_cm_event& raw) {
  const rdma_conn_param& conn = raw.param.conn;
  CmEvent event{static_cast<CmEventType>(raw.event),
                raw.status,
                {.responder_reads = conn.responder_resources,
                 .reads = conn.initiator_depth,
                 .retries = conn.retry_count,
                 .rnr_retries = conn.rnr_retry_count,
                 .qp_num = conn.qp_num}};
  if (conn.private_data != nullptr)
    event.peer.private_data.assign(static_cast<const char*>(conn.private_data),
                                   conn.private_data_len);
  return event;
}

}  // namespace

std::unique_ptr<Connection> OwnConnection(rdma_cm_id* id, const DeviceFinder& find_device) {
  return std::make_unique<IbvConnection>(id, find_device);
}
std::unique_ptr<Listener> OwnListener(rdma_cm_id* id) { return std::make_unique<IbvListener>(id); }

void ReadCmEvents(rdma_event_channel* channel, const DeviceFinder& find_device) {
  rdma_cm_event* raw = nullptr;
  while (rdma_get_cm_event(channel, &raw) == 0) {
    CmEvent event = FromRdma(*raw);
    rdma_cm_id* id = raw->id;
    const bool request = event.type == CmEventType::kConnectRequest;
    auto* source = static_cast<EventSource<CmEvent>*>((request ? raw->listen_id : id)->context);
    // At once, because destroying an id blocks on its unacknowledged events.
    rdma_ack_cm_event(raw);
    if (request) {
      static_cast<IbvListener*>(source)->Add(
          {OwnConnection(id, find_device), std::move(event.peer)});
    } else {
      source->Deliver(std::move(event));
    }
  }
}

int TimeoutMs(Duration timeout) {
  return static_cast<int>(std::clamp<int64_t>(
      std::chrono::ceil<std::chrono::milliseconds>(timeout).count(), 1, INT32_MAX));
}

}  // namespace simverbs::ibverbs
