#include "simverbs/connector.h"

#include <cerrno>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "simverbs/errors.h"

namespace simverbs {
namespace {

absl::Status StatusOfEvent(const CmEvent& event) {
  const std::string what =
      std::string(Name(event.type)) + " with status " + std::to_string(event.status);
  if (event.type == CmEventType::kRejected) return ErrnoStatus(ECONNREFUSED, what);
  return ErrnoStatus(event.status < 0 ? -event.status : EHOSTUNREACH, what);
}

}  // namespace

Connector::Connector(Backend& backend, const SocketAddress& peer, ConnectorOptions options)
    : backend_(&backend),
      address_(peer),
      options_(std::move(options)),
      step_(Step::kResolveAddress) {}

Connector::Connector(ConnectRequest request, ConnectorOptions options)
    : options_(std::move(options)),
      step_(Step::kAccept),
      peer_(std::move(request.peer)),
      connection_(std::move(request.connection)) {}

Connector::~Connector() = default;

Progress Connector::Poll(Time now) {
  now_ = now;
  if (!deadline_) status_ = Begin();
  while (status_.ok() && !done_ && connection_->has_event())
    status_ = OnEvent(*connection_->PollEvent());
  if (status_.ok() && !done_ && now >= *deadline_) {
    timed_out_ = true;
    status_ = ErrnoStatus(ETIMEDOUT, "no event within " + FormatDuration(options_.timeout));
  }
  if (!status_.ok()) done_ = true;
  return {.done = done_, .deadline = *deadline_};
}

void Connector::Enter(Step step) {
  step_ = step;
  deadline_ = After(now_, options_.timeout);
}

void Connector::Log(std::string_view step) const {
  if (options_.on_step) options_.on_step(step);
}

absl::Status Connector::Begin() {
  Enter(step_);
  if (backend_ != nullptr) {
    // Half the timeout, so that the connection manager's own verdict comes before ours.
    SIMVERBS_ASSIGN_OR_RETURN(connection_,
                              backend_->Resolve(address_, options_.source, options_.timeout / 2));
  }
  if (connection_ == nullptr) return ErrnoStatus(EINVAL, "a request with no connection");
  connection_->set_waker(options_.waker);
  return step_ == Step::kAccept ? Offer() : absl::OkStatus();
}

absl::Status Connector::OnEvent(const CmEvent& event) {
  Log(Name(event.type));
  switch (event.type) {
    case CmEventType::kAddressResolved:
      Enter(Step::kResolveRoute);
      if (options_.tos) SIMVERBS_RETURN_IF_ERROR(connection_->SetTypeOfService(*options_.tos));
      return connection_->ResolveRoute(options_.timeout / 2);
    case CmEventType::kRouteResolved: Enter(Step::kConnect); return Offer();
    case CmEventType::kConnectResponse:
    case CmEventType::kEstablished: return OnAccepted(event);
    case CmEventType::kAddressChange: return absl::OkStatus();
    default: failure_event_ = event; return StatusOfEvent(event);
  }
}

absl::Status Connector::CreateQueues(Device& device) {
  QpOptions wanted{.capacity = options_.capacity};
  SIMVERBS_ASSIGN_OR_RETURN(pd_, device.CreateProtectionDomain());
  SIMVERBS_ASSIGN_OR_RETURN(
      cq_, device.CreateCompletionQueue(
               {.entries = wanted.capacity.send_depth + wanted.capacity.receive_depth}));
  wanted.send_cq = cq_.get();
  const auto create = [&] {
    return options_.move_qp_by_hand ? pd_->CreateQueuePair(wanted)
                                    : connection_->CreateQueuePair(*pd_, wanted);
  };
  auto qp = create();
  // No query tells how much a device can inline.
  if (ErrnoOf(qp.status()) == EINVAL && wanted.capacity.inline_bytes != 0) {
    wanted.capacity.inline_bytes = 0;
    qp = create();
  }
  SIMVERBS_ASSIGN_OR_RETURN(qp_, std::move(qp));
  cq_->set_waker(options_.waker);
  qp_->set_waker(options_.waker);
  if (options_.ack_timeout && !device.info().iwarp)
    SIMVERBS_RETURN_IF_ERROR(connection_->SetAckTimeout(*options_.ack_timeout));
  return MoveQp({QpState::kInit});
}

// Makes the queues, and connects or accepts.
absl::Status Connector::Offer() {
  Device* device = connection_->device();
  if (device == nullptr) {
    failure_event_ = CmEvent{.type = CmEventType::kDeviceRemoval, .status = -ENODEV};
    return StatusOfEvent(*failure_event_);
  }
  if (options_.check_device) SIMVERBS_RETURN_IF_ERROR(options_.check_device(*device));
  SIMVERBS_RETURN_IF_ERROR(CreateQueues(*device));
  if (options_.prepare) SIMVERBS_RETURN_IF_ERROR(options_.prepare(*this));
  ConnectParams params = options_.params;
  params.qp_num = qp_->number();
  if (step_ == Step::kConnect) return connection_->Connect(params);
  SIMVERBS_RETURN_IF_ERROR(MoveQp({QpState::kReadyToReceive, QpState::kReadyToSend}));
  done_ = options_.done_at_accept;
  return connection_->Accept(params);
}

absl::Status Connector::OnAccepted(const CmEvent& event) {
  done_ = true;
  if (step_ == Step::kAccept) return absl::OkStatus();
  peer_ = event.peer;
  if (options_.check_peer) SIMVERBS_RETURN_IF_ERROR(options_.check_peer(peer_));
  if (event.type == CmEventType::kEstablished) return absl::OkStatus();
  // INIT again, because only now does the connection manager know which access to allow.
  SIMVERBS_RETURN_IF_ERROR(
      MoveQp({QpState::kInit, QpState::kReadyToReceive, QpState::kReadyToSend}));
  return connection_->Establish();
}

absl::Status Connector::MoveQp(std::initializer_list<QpState> states) {
  if (!options_.move_qp_by_hand) return absl::OkStatus();
  for (const QpState state : states) {
    QpAttributes step;
    SIMVERBS_ASSIGN_OR_RETURN(step, connection_->StepTo(state));
    SIMVERBS_RETURN_IF_ERROR(qp_->Modify(step));
    Log("QP to " + std::string(Name(state)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Region*> Connector::Register(std::span<std::byte> bytes, Access access) {
  if (pd_ == nullptr) return ErrnoStatus(EINVAL, "a region before the connection has a device");
  std::unique_ptr<Region> region;
  SIMVERBS_ASSIGN_OR_RETURN(region, pd_->Register(bytes, access));
  return regions_.emplace_back(std::move(region)).get();
}

absl::Status Connector::Disconnect() {
  if (qp_ == nullptr) return ErrnoStatus(EINVAL, "a disconnect with no queue pair");
  if (options_.move_qp_by_hand) qp_->Modify({.state = QpState::kError}).IgnoreError();
  return connection_->Disconnect();
}

}  // namespace simverbs
