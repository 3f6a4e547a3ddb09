#include "backend_sim/sim_connection.h"

#include <list>

#include "backend_sim/core/cm.h"

namespace simverbs::sim {
namespace {

class SimConnection final : public Connection {
 public:
  SimConnection(SimBackend& backend, CmId& id) : backend_(backend), core_(backend.core), id_(id) {
    id.owner = static_cast<EventSource*>(this);
  }
  ~SimConnection() override { DestroyCmId(core_, id_); }

  CmId& id() { return id_; }
  Device* device() override {
    return id_.state >= CmId::State::kAddressResolved ? &backend_.device : nullptr;
  }
  uint8_t port() const override { return 1; }
  SocketAddress local_address() const override { return id_.local; }
  SocketAddress peer_address() const override { return id_.peer; }

  absl::Status SetTypeOfService(uint8_t tos) override {
    id_.tos = tos;
    return absl::OkStatus();
  }

  absl::Status SetAckTimeout(uint8_t exponent) override {
    if (exponent > 31) return ErrnoStatus(EINVAL, "set the ACK timeout");
    id_.ack_timeout = exponent;
    return absl::OkStatus();
  }

  absl::Status ResolveRoute(Duration /*timeout*/) override {
    return ErrnoStatus(CmResolveRoute(core_, id_), "resolve_route");
  }

  absl::StatusOr<std::unique_ptr<QueuePair>> CreateQueuePair(ProtectionDomain& pd,
                                                             const QpOptions& options) override {
    std::unique_ptr<QueuePair> qp;
    SIMVERBS_ASSIGN_OR_RETURN(qp, pd.CreateQueuePair(options));
    SIMVERBS_RETURN_IF_ERROR(ErrnoStatus(CmAttachQp(core_, id_, CoreQp(*qp)), "create_qp"));
    return qp;
  }

  absl::StatusOr<QpAttributes> StepTo(QpState state) override {
    if (std::optional<QpAttributes> step = CmStepTo(core_, id_, state)) return *step;
    return ErrnoStatus(EINVAL, "init_qp_attr");
  }

  absl::Status Establish() override { return ErrnoStatus(CmEstablish(core_, id_), "establish"); }
  absl::Status Connect(const ConnectParams& params) override {
    return ErrnoStatus(CmConnect(core_, id_, params), "connect");
  }
  absl::Status Accept(const ConnectParams& params) override {
    return ErrnoStatus(CmAccept(core_, id_, params), "accept");
  }
  absl::Status Reject(std::string_view private_data) override {
    return ErrnoStatus(CmReject(core_, id_, private_data), "reject");
  }
  absl::Status Disconnect() override { return ErrnoStatus(CmDisconnect(core_, id_), "disconnect"); }

 private:
  SimBackend& backend_;
  Core& core_;
  CmId& id_;
};

class SimListener final : public Listener {
 public:
  SimListener(SimBackend& backend, CmId& id) : core_(backend.core), id_(id) {
    id.owner = static_cast<EventSource*>(this);
  }
  ~SimListener() override { DestroyCmId(core_, id_); }

  SocketAddress address() const override { return id_.local; }

  std::optional<ConnectRequest> TakeRequest() override {
    if (requests_.empty()) return std::nullopt;
    ConnectRequest request = std::move(requests_.front());
    requests_.pop_front();
    CmTakeRequest(core_, static_cast<SimConnection&>(*request.connection).id());
    return request;
  }

  void Add(ConnectRequest request) {
    requests_.push_back(std::move(request));
    WakeOwner();
  }

 private:
  Core& core_;
  CmId& id_;
  std::list<ConnectRequest> requests_;
};

}  // namespace

std::unique_ptr<Connection> WrapConnection(SimBackend& backend, CmId& id) {
  return std::make_unique<SimConnection>(backend, id);
}
std::unique_ptr<Listener> WrapListener(SimBackend& backend, CmId& id) {
  return std::make_unique<SimListener>(backend, id);
}

void DeliverCmEvent(SimBackend& backend, CmId& id, const CmEvent& event) {
  const auto source_of = [](const CmId& owned) {
    return static_cast<EventSource<CmEvent>*>(owned.owner);
  };
  if (event.type != CmEventType::kConnectRequest) return source_of(id)->Deliver(event);
  static_cast<SimListener*>(source_of(*backend.core.cm_ids.Find(id.listener)))
      ->Add({WrapConnection(backend, id), event.peer});
}

}  // namespace simverbs::sim
