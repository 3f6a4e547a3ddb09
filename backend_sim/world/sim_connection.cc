#include "sim_connection.h"

#include <cerrno>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "sim_queues.h"
#include "simulation.h"
#include "simverbs/errors.h"

namespace simverbs::sim {

SimConnection::SimConnection(SimBackend& backend, CmIdHandle id)
    : backend_(backend), core_(backend.core), id_(id), view_(*core_.View(id)) {
  backend_.simulation.cm_ids.Set(id_, this);
}

SimConnection::~SimConnection() { core_.Destroy(id_); }

Device* SimConnection::device() {
  const bool resolved =
      view_.state != CmIdView::State::kIdle && view_.state != CmIdView::State::kResolvingAddress;
  return resolved ? &backend_.device : nullptr;
}

absl::Status SimConnection::SetTypeOfService(uint8_t tos) {
  return ErrnoStatus(core_.CmSetOptions(id_, {.tos = tos}), "set the type of service");
}

absl::Status SimConnection::SetAckTimeout(uint8_t exponent) {
  return ErrnoStatus(core_.CmSetOptions(id_, {.ack_timeout = exponent}), "set the ACK timeout");
}

absl::Status SimConnection::ResolveRoute(Duration /*timeout*/) {
  return ErrnoStatus(core_.CmResolveRoute(id_), "resolve_route");
}

absl::StatusOr<std::unique_ptr<QueuePair>> SimConnection::CreateQueuePair(
    ProtectionDomain& pd, const QpOptions& options) {
  std::unique_ptr<QueuePair> qp;
  SIMVERBS_ASSIGN_OR_RETURN(qp, pd.CreateQueuePair(options));
  SIMVERBS_RETURN_IF_ERROR(
      ErrnoStatus(core_.CmAttachQp(id_, static_cast<SimQp&>(*qp).handle()), "create_qp"));
  return qp;
}

absl::StatusOr<QpAttributes> SimConnection::StepTo(QpState state) {
  if (const std::optional<QpAttributes> step = core_.CmStepTo(id_, state)) return *step;
  return ErrnoStatus(EINVAL, "init_qp_attr");
}

absl::Status SimConnection::Establish() { return ErrnoStatus(core_.CmEstablish(id_), "establish"); }
absl::Status SimConnection::Connect(const ConnectParams& params) {
  backend_.CountControlVerb();
  return ErrnoStatus(core_.CmConnect(id_, params), "connect");
}
absl::Status SimConnection::Accept(const ConnectParams& params) {
  backend_.CountControlVerb();
  return ErrnoStatus(core_.CmAccept(id_, params), "accept");
}
absl::Status SimConnection::Reject(std::string_view private_data) {
  return ErrnoStatus(core_.CmReject(id_, private_data), "reject");
}
absl::Status SimConnection::Disconnect() {
  backend_.CountControlVerb();
  return ErrnoStatus(core_.CmDisconnect(id_), "disconnect");
}

absl::Status SimConnection::JoinMulticast(const SocketAddress& group) {
  return ErrnoStatus(core_.CmJoinMulticast(id_, group), "join_multicast");
}

absl::Status SimConnection::LeaveMulticast(const SocketAddress& group) {
  return ErrnoStatus(core_.CmLeaveMulticast(id_, group), "leave_multicast");
}

SimListener::SimListener(SimBackend& backend, CmIdHandle id) : backend_(backend), id_(id) {
  backend_.simulation.cm_ids.Set(id_, this);
}

SimListener::~SimListener() { backend_.core.Destroy(id_); }

void SimListener::AddRequest(CmIdHandle id, const ConnectParams& peer) {
  requests_.push_back({std::make_unique<SimConnection>(backend_, id), peer});
  WakeOwner();
}

SocketAddress SimListener::address() const { return backend_.core.View(id_)->local; }

std::optional<ConnectRequest> SimListener::TakeRequest() {
  if (requests_.empty()) return std::nullopt;
  ConnectRequest request = std::move(requests_.front());
  requests_.pop_front();
  backend_.core.CmTakeRequest(static_cast<SimConnection&>(*request.connection).id());
  return request;
}

}  // namespace simverbs::sim
