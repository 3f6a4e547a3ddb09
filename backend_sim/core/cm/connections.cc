// The connection manager's side of an application's calls, from connect to destroy.
#include <algorithm>
#include <cerrno>
#include <optional>
#include <string>
#include <string_view>

#include "cm/cm.h"
#include "hca/hca.h"

namespace simverbs::sim {
namespace {

constexpr uint8_t kDefaultAckTimeout = 19;
constexpr size_t kRememberedRequests = 256;

bool Fits(const CmId& id, CmType type, const ConnectParams& params) {
  if (params.private_data.size() > PrivateDataRoom(*id.device, type)) return false;
  return id.datagram ||
         std::max(params.reads, params.responder_reads) <= id.device->config.limits.max_reads;
}

void SetPrivateData(CmMessage& message, std::string_view data) {
  message.private_bytes = static_cast<uint8_t>(data.size());
  std::ranges::copy(data, message.private_data.begin());
}

// Ties the id to the queue pair that the parameters name. On iWARP it must be there, and is the
// id's to move from then on.
bool Adopt(CmId& id, const ConnectParams& params) {
  Qp* qp = QpOf(id) != nullptr ? QpOf(id) : QpByNumber(*id.device, params.qp_num);
  if (qp == nullptr || qp->process != id.process || qp->type != id.qp_type)
    return !id.device->nic.iwarp;
  qp->cm_id = id.handle;
  if (id.device->nic.iwarp) {
    id.qp = qp->handle;
    qp->awaits_client = qp->client_sends_first = id.passive;
  }
  return true;
}

void Compose(CmId& id, CmType type, const ConnectParams& params) {
  const Qp* qp = QpOf(id);
  CmMessage& ours = id.ours;
  ours.type = type;
  ours.port_space = static_cast<uint16_t>(id.space);
  ours.qp_type = id.qp_type;
  ours.qp_num = qp != nullptr ? qp->number : params.qp_num;
  ours.qkey = id.datagram ? QkeyOf(id) : 0;
  ours.source = id.local;
  ours.destination = id.peer;
  ours.responder_reads = params.responder_reads;
  ours.reads = params.reads;
  ours.retries = std::min<uint8_t>(params.retries, 7);
  ours.rnr_retries = std::min<uint8_t>(params.rnr_retries, 7);
  SetPrivateData(ours, params.private_data);
}

std::optional<QpAttributes> DatagramStep(const CmId& id, QpState state) {
  if (state == QpState::kInit)
    return QpAttributes{.state = state, .pkey_index = 0, .port = 1, .qkey = QkeyOf(id)};
  if (state == QpState::kReadyToReceive) return QpAttributes{.state = state};
  if (state == QpState::kReadyToSend) return QpAttributes{.state = state, .send_psn = 0};
  return std::nullopt;
}

// Leaves out what the id's kind of queue pair has no use for. XRC has its sending half at the
// active end.
void TrimForTransport(const CmId& id, QpAttributes& step) {
  const QpTraits& traits = *TraitsOf(id.qp_type);
  if (!traits.reliable || !traits.receives) {
    step.responder_reads.reset();
    step.min_rnr_timer.reset();
  }
  if (!traits.reliable || !traits.sends) {
    step.retries.reset();
    step.rnr_retries.reset();
    step.reads.reset();
  }
  if (!traits.reliable) step.ack_timeout.reset();
}

std::optional<QpAttributes> StepTo(const CmId& id, QpState state) {
  if (!id.on_device) return std::nullopt;
  if (id.datagram) return DatagramStep(id, state);
  const bool heard = id.theirs.sender_id != 0;
  const CmMessage& request = id.passive ? id.theirs : id.ours;
  // The REP has the last word on both read depths. Until there is one, the passive end goes by what
  // the peer asked for.
  const bool accepted = id.passive && id.ours.type == CmType::kRep;
  const uint8_t responder_reads = accepted ? id.ours.responder_reads : id.theirs.reads;
  const uint8_t reads = accepted ? id.ours.reads : id.theirs.responder_reads;
  if (state == QpState::kInit) {
    Access access = Access::kNone;
    // An accept sets its queue pair's access flags before the kernel has seen its depths.
    const uint8_t known_depth =
        id.state == CmState::kReqReceived ? id.theirs.reads : responder_reads;
    if (heard) access = known_depth == 0 ? Access::kRemoteWrite : kRemoteAccess;
    return QpAttributes{.state = state, .access = access, .pkey_index = 0, .port = 1};
  }
  if (!heard || (state != QpState::kReadyToReceive && state != QpState::kReadyToSend))
    return std::nullopt;
  std::optional<QpAttributes> step(std::in_place);
  step->state = state;
  if (state == QpState::kReadyToReceive) {
    step->path = PathOf(id);
    step->mtu_bytes = request.mtu_bytes;
    step->remote_qp = id.theirs.qp_num;
    step->receive_psn = id.ours.psn;
    step->responder_reads = responder_reads;
    step->min_rnr_timer = 0;
  } else {
    step->send_psn = id.theirs.psn;
    step->ack_timeout = id.ack_timeout.value_or(request.ack_timeout);
    step->retries = request.retries;
    step->rnr_retries = id.theirs.rnr_retries;
    step->reads = reads;
  }
  TrimForTransport(id, *step);
  return step;
}

// InfiniBand's subnet manager knows both ports, and TCP agrees on a segment size. On RoCE the
// active end knows only its own interface (cma_resolve_iboe_route).
uint32_t PathMtuOf(const CmId& id) {
  const Device& device = *id.device;
  if (device.is_roce() && !device.nic.iwarp) return device.config.mtu_bytes;
  return std::min(device.config.mtu_bytes,
                  device.hardware.device(id.route.destination).config.mtu_bytes);
}

CmSubject SubjectOfRejection(const CmId& id) {
  if (id.state == CmState::kReqReceived) return CmSubject::kReq;
  return id.state == CmState::kRepReceived ? CmSubject::kRep : CmSubject::kOther;
}

void FlushQpOf(const CmId& id) {
  Qp* qp = QpOf(id);
  if (qp != nullptr && qp->state != QpState::kReset && !id.datagram) FailQp(*qp);
}

// From then on the id has a connection's state in the kernel, and rdma_disconnect succeeds, even if
// there is nothing to disconnect.
bool HasSentOrHeardRequest(const CmId& id) { return id.state >= CmState::kReqSent; }

void TakeRequest(CmId& id) {
  CmId* listener = id.agent->manager.ids.Find(id.listener);
  if (!std::exchange(id.taken, true) && listener != nullptr) ++listener->backlog_left;
}

// One SIDR_REP ends the exchange.
void AnswerLookup(CmId& id, uint16_t status, const ConnectParams& params) {
  Compose(id, CmType::kSidrRep, params);
  id.ours.reject_reason = status;
  id.state = CmState::kClosed;
  SendCm(id, id.ours);
}

}  // namespace

uint32_t QkeyOf(const CmId& id) {
  constexpr uint32_t kBroadcastGroupQkey = 0x0b1b;  // As OpenSM sets it.
  return id.space == PortSpace::kIpoib ? kBroadcastGroupQkey : kUdpQkey;
}

Qp* QpOf(const CmId& id) { return id.device->hardware.Lookup<Qp>(id.qp); }

std::optional<QpAttributes> CmCalls::CmStepTo(CmIdHandle handle, QpState state) const {
  const CmId* id = Find(cm_, handle);
  if (id == nullptr) return std::nullopt;
  return id->device->nic.iwarp && id->on_device ? IwarpStepTo(state) : StepTo(*id, state);
}

int CmCalls::CmAttachQp(CmIdHandle handle, QpHandle qp_handle) {
  CmId* id = Find(cm_, handle);
  Qp* qp = Find(cm_.hardware, qp_handle);
  if (id == nullptr || qp == nullptr || qp->device != id->device || qp->type != id->qp_type ||
      QpOf(*id) != nullptr)
    return EINVAL;
  const std::optional<QpAttributes> init = StepTo(*id, QpState::kInit);
  if (!init) return EINVAL;
  if (const int error = ApplyChange(*qp, *init)) return error;
  id->qp = qp->handle;
  return id->datagram ? ActivateQp(*id) : 0;
}

int ActivateQp(CmId& id) {
  Qp* qp = QpOf(id);
  if (qp == nullptr) return 0;
  if (qp->state == QpState::kError) return EINVAL;
  for (const QpState state : {QpState::kInit, QpState::kReadyToReceive, QpState::kReadyToSend}) {
    std::optional<QpAttributes> step = StepTo(id, state);
    if (id.device->nic.iwarp) AdaptToTcp(*step);
    if (const int error = ApplyChange(*qp, *step)) return error;
  }
  return 0;
}

int CmCalls::CmConnect(CmIdHandle handle, const ConnectParams& params) {
  CmId* id = Find(cm_, handle);
  if (id == nullptr) return EINVAL;
  if (const int error = BeginCall(*id, Call::kConnect)) return error;
  const CmType type = id->datagram ? CmType::kSidrReq : CmType::kReq;
  if (id->state != CmState::kRouteResolved || !Fits(*id, type, params) || !Adopt(*id, params))
    return EINVAL;
  Compose(*id, type, params);
  id->ours.psn = id->agent->psn_random.Next() & kPsnMask;
  id->ours.mtu_bytes = PathMtuOf(*id);
  id->ours.ack_timeout = id->ack_timeout.value_or(kDefaultAckTimeout);
  id->ours.tos = id->tos;
  StartExchange(*id, CmState::kReqSent);
  return 0;
}

void CmCalls::CmTakeRequest(CmIdHandle handle) {
  CmId* id = Find(cm_, handle);
  if (id == nullptr) return;
  // To the program, this is the call that makes the id.
  id->creation_site = cm_.hardware.caller.site;
  TakeRequest(*id);
}

int CmCalls::CmAccept(CmIdHandle handle, const ConnectParams& params) {
  CmId* id = Find(cm_, handle);
  if (id == nullptr) return EINVAL;
  if (const int error = BeginCall(*id, Call::kAccept)) return error;
  const bool peer_has_left =
      id->passive && id->state == CmState::kClosed && id->ours.type == CmType::kReq;
  if (id->state != CmState::kReqReceived)
    return id->device->nic.iwarp && peer_has_left ? ECONNRESET : EINVAL;
  const CmType type = id->datagram ? CmType::kSidrRep : CmType::kRep;
  int error = Fits(*id, type, params) && Adopt(*id, params) ? 0 : EINVAL;
  if (error == 0 && id->datagram) {
    AnswerLookup(*id, 0, params);
    return 0;
  }
  if (error == 0) {
    Compose(*id, type, params);
    error = ActivateQp(*id);
  }
  if (error != 0) {
    SendReject(*id, kRejectByPeer);
    Close(*id);
    return error;
  }
  StartExchange(*id, CmState::kRepSent);
  return 0;
}

void SendReject(CmId& id, uint16_t reason, std::string_view private_data) {
  id.device->hardware.clock.Cancel(id.timer);
  if (id.datagram)
    return AnswerLookup(id, kSidrRejected, {.private_data = std::string(private_data)});
  id.ours = {.type = CmType::kRej, .reject_reason = reason, .subject = SubjectOfRejection(id)};
  SetPrivateData(id.ours, private_data);
  id.state = CmState::kClosed;
  SendCm(id, id.ours);
}

int CmCalls::CmReject(CmIdHandle handle, std::string_view private_data) {
  CmId* id = Find(cm_, handle);
  if (id == nullptr) return EINVAL;
  if (const int error = BeginCall(*id, Call::kReject)) return error;
  if (id->state != CmState::kReqReceived && id->state != CmState::kRepReceived) return EINVAL;
  if (private_data.size() >
      PrivateDataRoom(*id->device, id->datagram ? CmType::kSidrRep : CmType::kRej))
    return EINVAL;
  SendReject(*id, kRejectByPeer, private_data);
  return 0;
}

void Establish(CmId& id) {
  id.state = CmState::kEstablished;
  SendCm(id, {.type = CmType::kRtu});
}

int CmCalls::CmEstablish(CmIdHandle handle) {
  CmId* id = Find(cm_, handle);
  if (id == nullptr || id->state != CmState::kRepReceived) return EINVAL;
  Establish(*id);
  return 0;
}

void Disconnect(CmId& id) {
  FlushQpOf(id);
  if (id.state == CmState::kEstablished || id.state == CmState::kRepSent) {
    StartExchange(id, CmState::kDreqSent);
  } else if (id.state == CmState::kDreqReceived) {
    SendCm(id, {.type = CmType::kDrep});
    EnterTimewait(id);
  }
}

int CmCalls::CmDisconnect(CmIdHandle handle) {
  CmId* id = Find(cm_, handle);
  if (id == nullptr) return EINVAL;
  if (const int error = BeginCall(*id, Call::kDisconnect))
    return id->device->removed ? ENXIO : error;
  if (!HasSentOrHeardRequest(*id)) return EINVAL;
  Disconnect(*id);
  return 0;
}

void Close(CmId& id) {
  id.device->hardware.clock.Cancel(id.timer);
  id.state = CmState::kClosed;
  FlushQpOf(id);
}

int CmCalls::Destroy(CmIdHandle handle) {
  CmId* id = Find(cm_, handle);
  if (id == nullptr) return ENOENT;
  DestroyCmId(*id);
  return 0;
}

void DestroyCmId(CmId& id) {
  Hardware& hardware = id.device->hardware;
  // The peer is told once; nobody is left to tell it again.
  switch (id.state) {
    case CmState::kListening:
      if (id.device->nic.iwarp) ResetRequestsOf(id);
      break;
    case CmState::kReqSent:
      if (!id.datagram) SendReject(id, kRejectTimeout);
      break;
    case CmState::kReqReceived:
    case CmState::kRepSent:
    case CmState::kRepReceived: SendReject(id, kRejectByPeer); break;
    case CmState::kEstablished: SendCm(id, {.type = CmType::kDreq}); break;
    case CmState::kDreqReceived: SendCm(id, {.type = CmType::kDrep}); break;
    default: break;
  }
  if (id.device->nic.iwarp && id.state == CmState::kEstablished) Close(id);
  KnownRequests& known = id.agent->manager.requests;
  if (id.passive) known.closed.emplace_back(id.route.destination, id.theirs.sender_id);
  if (known.closed.size() > kRememberedRequests) {
    known.passive_ids.erase(known.closed.front());
    known.closed.pop_front();
  }
  LeaveAllGroups(id);
  TakeRequest(id);
  ReleasePort(id);
  hardware.clock.Cancel(id.timer);
  id.device->hardware.FreeFrom(id.agent->manager.ids, id);
}

}  // namespace simverbs::sim
