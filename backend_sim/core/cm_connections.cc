// The connection manager's side of an application's calls, from connect to destroy.
#include <algorithm>

#include "backend_sim/core/cm.h"
#include "backend_sim/core/transport.h"

namespace simverbs::sim {
namespace {

using CmState = CmId::State;

constexpr uint8_t kDefaultAckTimeout = 19;
constexpr uint16_t kRejectTimeout = 4;
constexpr size_t kRememberedRequests = 256;

bool Fits(const CmId& id, const ConnectParams& params, size_t max_data) {
  return params.private_data.size() <= max_data &&
         std::max(params.reads, params.responder_reads) <= id.host->config.limits.max_reads;
}

void Compose(const Core& core, CmId& id, CmType type, const ConnectParams& params) {
  const Qp* qp = core.qps.Find(id.qp);
  CmMessage& ours = id.ours;
  ours.type = type;
  ours.qp_num = qp != nullptr ? qp->number : params.qp_num;
  ours.source = id.local;
  ours.destination = id.peer;
  ours.responder_reads = params.responder_reads;
  ours.reads = params.reads;
  ours.retries = std::min<uint8_t>(params.retries, 7);
  ours.rnr_retries = std::min<uint8_t>(params.rnr_retries, 7);
  std::copy(params.private_data.begin(), params.private_data.end(), ours.private_data.begin());
}

}  // namespace

std::optional<QpAttributes> CmStepTo(const Core& core, const CmId& id, QpState state) {
  const bool heard = id.theirs.sender_id != 0;
  const CmMessage& request = id.passive ? id.theirs : id.ours;
  // A passive end that has not yet accepted goes by what the peer asked for.
  const bool answered = !id.passive || id.ours.type == CmType::kRep;
  const uint8_t responder_reads =
      answered && id.passive ? id.ours.responder_reads : id.theirs.reads;
  if (state == QpState::kInit && id.route.destination != nullptr) {
    const Access access = !heard                 ? Access::kNone
                          : responder_reads == 0 ? Access::kRemoteWrite
                                                 : kRemoteAccess;
    return QpAttributes{.state = state, .access = access, .pkey_index = 0, .port = 1};
  }
  if (state == QpState::kReadyToReceive && heard) {
    return QpAttributes{.state = state,
                        .path = PathOf(core, id),
                        .mtu_bytes = request.mtu_bytes,
                        .remote_qp = id.theirs.qp_num,
                        .receive_psn = id.theirs.psn,
                        .responder_reads = responder_reads,
                        .min_rnr_timer = 0};
  }
  if (state == QpState::kReadyToSend && heard) {
    return QpAttributes{.state = state,
                        .send_psn = id.ours.psn,
                        .ack_timeout = id.ack_timeout.value_or(request.ack_timeout),
                        .retries = request.retries,
                        .rnr_retries = id.theirs.rnr_retries,
                        .reads = answered ? std::min(id.ours.reads, id.theirs.responder_reads)
                                          : id.theirs.responder_reads};
  }
  return std::nullopt;
}

int CmAttachQp(Core& core, CmId& id, Qp& qp) {
  const std::optional<QpAttributes> init = CmStepTo(core, id, QpState::kInit);
  if (!init || qp.host != id.host || qp.type != QpType::kReliable ||
      core.qps.Find(id.qp) != nullptr)
    return EINVAL;
  if (const int error = ApplyChange(core, qp, *init)) return error;
  id.qp = qp.handle;
  return 0;
}

int ActivateQp(Core& core, CmId& id) {
  Qp* qp = core.qps.Find(id.qp);
  if (qp == nullptr) return 0;
  if (qp->state == QpState::kError) return EINVAL;
  for (const QpState state : {QpState::kInit, QpState::kReadyToReceive, QpState::kReadyToSend}) {
    if (const int error = ApplyChange(core, *qp, *CmStepTo(core, id, state))) return error;
  }
  return 0;
}

int CmConnect(Core& core, CmId& id, const ConnectParams& params) {
  if (const int error = core.Enter(*id.host, Call::kConnect)) return error;
  if (id.state != CmState::kRouteResolved || !Fits(id, params, kMaxConnectData)) return EINVAL;
  Compose(core, id, CmType::kReq, params);
  id.ours.psn = id.host->psn_random.Next() & kPsnMask;
  id.ours.mtu_bytes = std::min(id.host->config.mtu_bytes, id.route.destination->config.mtu_bytes);
  id.ours.ack_timeout = id.ack_timeout.value_or(kDefaultAckTimeout);
  id.ours.tos = id.tos;
  StartExchange(core, id, CmState::kReqSent);
  return 0;
}

void CmTakeRequest(Core& core, CmId& id) {
  if (CmId* listener = core.cm_ids.Find(std::exchange(id.listener, 0))) ++listener->backlog_left;
}

int CmAccept(Core& core, CmId& id, const ConnectParams& params) {
  if (const int error = core.Enter(*id.host, Call::kAccept)) return error;
  if (id.state != CmState::kReqReceived) return EINVAL;
  int error = Fits(id, params, kMaxAcceptData) ? 0 : EINVAL;
  if (error == 0) {
    Compose(core, id, CmType::kRep, params);
    error = ActivateQp(core, id);
  }
  if (error == 0) {
    StartExchange(core, id, CmState::kRepSent);
  } else {
    SendReject(core, id, kRejectByPeer);
    Close(core, id);
  }
  return error;
}

void SendReject(Core& core, CmId& id, uint16_t reason, std::string_view private_data) {
  CmMessage message{.type = CmType::kRej, .reject_reason = reason};
  std::copy(private_data.begin(), private_data.end(), message.private_data.begin());
  core.timeouts.Cancel(id.timer);
  id.state = CmState::kClosed;
  id.ours = message;
  SendCm(core, id, message);
}

int CmReject(Core& core, CmId& id, std::string_view private_data) {
  if (const int error = core.Enter(*id.host, Call::kReject)) return error;
  if ((id.state != CmState::kReqReceived && id.state != CmState::kRepReceived) ||
      private_data.size() > kMaxRejectData)
    return EINVAL;
  SendReject(core, id, kRejectByPeer, private_data);
  return 0;
}

int CmEstablish(Core& core, CmId& id) {
  if (id.state != CmState::kRepReceived) return EINVAL;
  id.state = CmState::kEstablished;
  id.was_connected = true;
  SendCm(core, id, {.type = CmType::kRtu});
  return 0;
}

void Disconnect(Core& core, CmId& id) {
  id.was_connected = true;
  FlushQpOf(core, id);
  if (id.state == CmState::kEstablished || id.state == CmState::kRepSent) {
    StartExchange(core, id, CmState::kDreqSent);
  } else if (id.state == CmState::kDreqReceived) {
    SendCm(core, id, {.type = CmType::kDrep});
    EnterTimewait(core, id);
  }
}

int CmDisconnect(Core& core, CmId& id) {
  if (const int error = core.Enter(*id.host, Call::kDisconnect))
    return id.host->removed ? ENXIO : error;
  if (!id.was_connected && id.state != CmState::kRepSent) return EINVAL;
  Disconnect(core, id);
  return 0;
}

void DestroyCmId(Core& core, CmId& id) {
  // The peer is told once; nobody is left to tell it again.
  switch (id.state) {
    case CmState::kReqSent: SendReject(core, id, kRejectTimeout); break;
    case CmState::kReqReceived:
    case CmState::kRepSent:
    case CmState::kRepReceived: SendReject(core, id, kRejectByPeer); break;
    case CmState::kEstablished: SendCm(core, id, {.type = CmType::kDreq}); break;
    case CmState::kDreqReceived: SendCm(core, id, {.type = CmType::kDrep}); break;
    default: break;
  }
  if (id.passive) core.closed_requests.push_back(id.theirs.sender_id);
  if (core.closed_requests.size() > kRememberedRequests) {
    core.cm_requests.erase(core.closed_requests.front());
    core.closed_requests.pop_front();
  }
  CmTakeRequest(core, id);
  ReleasePort(id);
  core.timeouts.Cancel(id.timer);
  core.Destroy(core.cm_ids, id);
}

}  // namespace simverbs::sim
