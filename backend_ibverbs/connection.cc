#include "connection.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "blocking_call.h"
#include "device_files.h"
#include "listener.h"
#include "queues.h"
#include "results.h"
#include "simverbs/ibv_structs/convert.h"

namespace simverbs::ibverbs {
namespace {

// It points into `params`.
rdma_conn_param ToRdma(const ConnectParams& params) {
  rdma_conn_param raw{};
  raw.private_data = params.private_data.empty() ? nullptr : params.private_data.data();
  raw.private_data_len = static_cast<uint8_t>(params.private_data.size());
  raw.responder_resources = params.responder_reads;
  raw.initiator_depth = params.reads;
  raw.retry_count = params.retries;
  raw.rnr_retry_count = params.rnr_retries;
  raw.qp_num = params.qp_num;
  return raw;
}

CmEvent FromDatagramEvent(const rdma_cm_event& raw) {
  const rdma_ud_param& ud = raw.param.ud;
  CmEvent event{static_cast<CmEventType>(raw.event), raw.status};
  if (event.type == CmEventType::kEstablished || event.type == CmEventType::kMulticastJoin)
    event.datagram = DatagramTarget{FromIbv(ud.ah_attr), ud.qp_num, ud.qkey};
  // A multicast event has the join's context in place of private data.
  if (ud.private_data != nullptr && ud.private_data_len != 0)
    event.peer.private_data.assign(static_cast<const char*>(ud.private_data), ud.private_data_len);
  return event;
}

CmEvent FromRdma(const rdma_cm_event& raw) {
  if (raw.id->qp_type == IBV_QPT_UD) return FromDatagramEvent(raw);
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

// The event that other transports would give for a connect that fails with `error`.
CmEventType EventForFailedConnect(int error) {
  switch (error) {
    case ECONNREFUSED:
    case ECONNRESET: return CmEventType::kRejected;
    case EHOSTUNREACH:
    case ENETUNREACH:
    case ETIMEDOUT: return CmEventType::kUnreachable;
    default: return CmEventType::kConnectError;
  }
}

}  // namespace

class IbvConnection final : public Connection {
 public:
  IbvConnection(rdma_cm_id* id, CmChannel& channel) : id_(id), channel_(channel) {
    id->context = static_cast<EventSource*>(this);
  }
  ~IbvConnection() override {
    AbandonConnect();
    rdma_destroy_id(id_);
  }

  // Reports the failure of a connect that has returned. False while it still blocks.
  bool FinishConnect() {
    const std::optional<int> error = connect_->result();
    if (!error) return false;
    connect_.reset();
    if (*error != 0) Deliver({.type = EventForFailedConnect(*error), .status = -*error});
    return true;
  }

  Device* device() override {
    return id_->verbs != nullptr ? channel_.devices_.Find(id_->verbs) : nullptr;
  }
  uint8_t port() const override { return id_->port_num; }
  SocketAddress local_address() const override { return AddressIn(rdma_get_local_addr(id_)); }
  SocketAddress peer_address() const override { return AddressIn(rdma_get_peer_addr(id_)); }

  absl::Status SetTypeOfService(uint8_t tos) override { return SetOption(RDMA_OPTION_ID_TOS, tos); }
  absl::Status SetAckTimeout(uint8_t exponent) override {
    return SetOption(RDMA_OPTION_ID_ACK_TIMEOUT, exponent);
  }

  absl::Status ResolveRoute(Duration timeout) override {
    SIMVERBS_RETURN_IF_ERROR(OnDevice("rdma_resolve_route",
                                      [&] { return rdma_resolve_route(id_, TimeoutMs(timeout)); }));
    may_connect_ = true;
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<QueuePair>> CreateQueuePair(ProtectionDomain& pd,
                                                             const QpOptions& options) override {
    ibv_qp_init_attr init{};
    SIMVERBS_ASSIGN_OR_RETURN(init, InitAttributes(options));
    SIMVERBS_RETURN_IF_ERROR(
        OnDevice("rdma_create_qp", [&] { return rdma_create_qp(id_, RawPd(pd), &init); }));
    return std::make_unique<IbvQp>(
        id_->qp, init.cap, [this] { DestroyQueuePair(); }, UseOf(pd));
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
    if (const Device* on = device(); on != nullptr && on->info().iwarp)
      return ConnectOnAThread(params, on->info().limits);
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

  absl::Status JoinMulticast(const SocketAddress& group) override {
    sockaddr_storage address = group.ToSockaddr();
    SIMVERBS_RETURN_IF_ERROR(OnDevice("rdma_join_multicast", [&] {
      return rdma_join_multicast(id_, reinterpret_cast<sockaddr*>(&address), nullptr);
    }));
    groups_.push_back(group);
    return absl::OkStatus();
  }
  absl::Status LeaveMulticast(const SocketAddress& group) override {
    sockaddr_storage address = group.ToSockaddr();
    SIMVERBS_RETURN_IF_ERROR(OnDevice("rdma_leave_multicast", [&] {
      return rdma_leave_multicast(id_, reinterpret_cast<sockaddr*>(&address));
    }));
    groups_.erase(std::ranges::find(groups_, group.ip, &SocketAddress::ip));
    return absl::OkStatus();
  }

 private:
  void AbandonConnect() {
    if (connect_) channel_.connecting_.erase(place_);
    connect_.reset();
  }

  // siw holds the queue pair for as long as a connect blocks, and a multicast group holds it too.
  void DestroyQueuePair() {
    AbandonConnect();
    while (!groups_.empty() && LeaveMulticast(groups_.back()).ok()) {
    }
    rdma_destroy_qp(id_);
  }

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
    rdma_conn_param raw = ToRdma(params);
    return OnDevice(name, [&] { return call(id_, &raw); });
  }

  // siw makes its TCP connection inside rdma_connect, which can take minutes.
  absl::Status ConnectOnAThread(const ConnectParams& params, const DeviceLimits& limits) {
    if (!may_connect_ || params.private_data.size() > UINT8_MAX ||
        std::max(params.reads, params.responder_reads) > limits.max_reads)
      return ErrnoStatus(EINVAL, "rdma_connect");
    if (channel_.connects_fd_ < 0) channel_.connects_fd_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (channel_.connects_fd_ < 0) return LastError("eventfd");
    const auto connect = [id = id_, params] {
      rdma_conn_param raw = ToRdma(params);
      return rdma_connect(id, &raw) == 0 ? 0 : errno;
    };
    try {
      connect_ = std::make_unique<BlockingCall>(connect, channel_.connects_fd_);
    } catch (const std::system_error& error) {
      return ErrnoStatus(error.code().value(), "a thread for rdma_connect");
    }
    place_ = channel_.connecting_.insert(channel_.connecting_.end(), this);
    may_connect_ = false;
    return absl::OkStatus();
  }

  rdma_cm_id* id_;
  CmChannel& channel_;
  bool may_connect_ = false;
  std::vector<SocketAddress> groups_;
  std::unique_ptr<BlockingCall> connect_;
  std::list<IbvConnection*>::iterator place_;  // Good while there is a `connect_`.
};

CmChannel::~CmChannel() {
  if (channel_ != nullptr) rdma_destroy_event_channel(channel_);
  if (connects_fd_ >= 0) close(connects_fd_);
}

absl::StatusOr<rdma_cm_id*> CmChannel::CreateId(rdma_port_space space) {
  if (channel_ == nullptr) {
    SIMVERBS_RETURN_IF_ERROR(CheckDeviceFiles());
    channel_ = rdma_create_event_channel();
    if (channel_ == nullptr && (errno == EMFILE || errno == ENOMEM))
      return LastError("rdma_create_event_channel");
    if (channel_ == nullptr) return ExplainNoConnectionManager();
    SIMVERBS_RETURN_IF_ERROR(MakeNonBlocking(channel_->fd));
  }
  rdma_cm_id* id = nullptr;
  SIMVERBS_RETURN_IF_ERROR(
      FromMinusOne(rdma_create_id(channel_, &id, nullptr, space), "rdma_create_id"));
  return id;
}

std::unique_ptr<Connection> CmChannel::OwnConnection(rdma_cm_id* id) {
  return std::make_unique<IbvConnection>(id, *this);
}

void CmChannel::ReadEvents() {
  rdma_cm_event* raw = nullptr;
  while (rdma_get_cm_event(channel_, &raw) == 0) {
    CmEvent event = FromRdma(*raw);
    rdma_cm_id* id = raw->id;
    const bool request = event.type == CmEventType::kConnectRequest;
    auto* source = static_cast<EventSource<CmEvent>*>((request ? raw->listen_id : id)->context);
    // At once, because destroying an id blocks on its unacknowledged events.
    rdma_ack_cm_event(raw);
    if (request) {
      static_cast<IbvListener*>(source)->Add({OwnConnection(id), std::move(event.peer)});
    } else {
      source->Deliver(std::move(event));
    }
  }
}

void CmChannel::CollectConnects() {
  eventfd_t count = 0;
  eventfd_read(connects_fd_, &count);
  connecting_.remove_if([](IbvConnection* connection) { return connection->FinishConnect(); });
}

SocketAddress AddressIn(const sockaddr* address) {
  return SocketAddress::FromSockaddr(address).value_or(SocketAddress{});
}

int TimeoutMs(Duration timeout) {
  return static_cast<int>(std::clamp<int64_t>(
      std::chrono::ceil<std::chrono::milliseconds>(timeout).count(), 1, INT32_MAX));
}

}  // namespace simverbs::ibverbs
