// The connection manager's side of the link: sending, resending and answering its messages.
#include <cstring>

#include "backend_sim/core/cm.h"
#include "backend_sim/core/fabric.h"
#include "backend_sim/core/transport.h"

namespace simverbs::sim {
namespace {

using IdState = CmId::State;

// As in Linux: 16 tries, 4.3 s apart, or 69 s once the peer has said that it needs time.
constexpr uint32_t kCmTries = 16;
constexpr Duration kResponseTimeout(int64_t{4096} << 20);
constexpr Duration kServiceTimeout(int64_t{4096} << 24);
constexpr Duration kTimewait(int64_t{4096} << 19);
constexpr uint16_t kRejectUnknownId = 6;
constexpr uint32_t kCmQkey = 0x8001'0000;

void SendMad(Core& core, Host& host, const Route& route, const CmMessage& message) {
  Packet& packet = NewPacket(core, host, route, kMadBytes);
  packet.op = WireOp::kDatagram;
  packet.source_qp = packet.destination_qp = kCmQp;
  packet.key = kCmQkey;
  std::memcpy(packet.buffer.data(), &message, sizeof message);
  // Kernel software handles these, so a data packet that left later can be seen first.
  Transmit(core, packet, Duration(host.cm_random.Below(3000)));
}

void Answer(Core& core, const Packet& packet, const CmMessage& question, CmType type,
            uint16_t reason = 0) {
  SendMad(core, *packet.route.destination, ReverseRoute(packet),
          {.type = type,
           .reject_reason = reason,
           .sender_id = question.receiver_id,
           .receiver_id = question.sender_id});
}

CmEvent EventFrom(CmEventType type, const CmMessage& message, size_t data_bytes) {
  return {.type = type,
          .status = message.reject_reason,
          .peer = {.private_data = std::string(message.private_data.data(), data_bytes),
                   .responder_reads = message.reads,
                   .reads = message.responder_reads,
                   .retries = message.retries,
                   .rnr_retries = message.rnr_retries,
                   .qp_num = message.qp_num}};
}

void OnRepeatedReq(Core& core, const Packet& packet, const CmMessage& message, CmId* id) {
  if (id == nullptr) return Answer(core, packet, message, CmType::kRej, kRejectByPeer);
  if (id->state == IdState::kReqReceived) SendCm(core, *id, {.type = CmType::kMra});
  if (id->state == IdState::kRepSent || id->ours.type == CmType::kRej) SendCm(core, *id, id->ours);
}

void OnReq(Core& core, const Packet& packet, const CmMessage& message) {
  Host& host = *packet.route.destination;
  if (const auto known = core.cm_requests.find(message.sender_id); known != core.cm_requests.end())
    return OnRepeatedReq(core, packet, message, core.cm_ids.Find(known->second));
  CmId* listener = FindListener(host, message.destination);
  if (listener == nullptr) return Answer(core, packet, message, CmType::kRej, kRejectNoListener);
  if (std::exchange(host.reject_next, false))
    return Answer(core, packet, message, CmType::kRej, kRejectByPeer);
  if (listener->backlog_left == 0) return;  // The peer will ask again.
  CmId* id = core.Create(core.cm_ids, host, ObjectKind::kCmId, HandleTable<CmId>::kCapacity).object;
  if (id == nullptr) return;
  --listener->backlog_left;
  id->timer.Bind<OnCmTimer>(id);
  id->state = IdState::kReqReceived;
  id->passive = true;
  id->listener = listener->handle;
  id->local = message.destination;
  id->peer = message.source;
  id->route = ReverseRoute(packet);
  id->tos = message.tos;
  id->theirs = message;
  id->ours.psn = host.psn_random.Next() & kPsnMask;
  core.cm_requests.emplace(message.sender_id, id->handle);
  RaiseCm(core, *id, EventFrom(CmEventType::kConnectRequest, message, kMaxConnectData));
}

void OnRep(Core& core, CmId& id, const CmMessage& message) {
  if (id.state == IdState::kEstablished) return SendCm(core, id, {.type = CmType::kRtu});
  if (id.state != IdState::kReqSent) return;
  core.timeouts.Cancel(id.timer);
  id.theirs = message;
  id.state = IdState::kRepReceived;
  if (core.qps.Find(id.qp) == nullptr)
    return RaiseCm(core, id, EventFrom(CmEventType::kConnectResponse, message, kMaxAcceptData));
  if (const int error = ActivateQp(core, id)) {
    SendReject(core, id, kRejectByPeer);
    Close(core, id);
    return RaiseCm(core, id, {.type = CmEventType::kConnectError, .status = -error});
  }
  CmEstablish(core, id);
  RaiseCm(core, id, EventFrom(CmEventType::kEstablished, message, kMaxAcceptData));
}

void OnRtu(Core& core, CmId& id) {
  if (id.state != IdState::kRepSent) return;
  core.timeouts.Cancel(id.timer);
  id.state = IdState::kEstablished;
  id.was_connected = true;
  RaiseCm(core, id, {.type = CmEventType::kEstablished});
}

void OnRej(Core& core, CmId& id, const CmMessage& message) {
  if (id.state == IdState::kReqReceived) id.state = IdState::kClosed;
  const bool refused_late = id.state == IdState::kEstablished &&
                            message.reject_reason == kRejectByPeer &&
                            message.sender_id == id.theirs.sender_id;
  if (id.state != IdState::kReqSent && id.state != IdState::kRepSent &&
      id.state != IdState::kRepReceived && !refused_late)
    return;
  Close(core, id);
  RaiseCm(core, id, EventFrom(CmEventType::kRejected, message, kMaxRejectData));
}

void OnDreq(Core& core, CmId& id) {
  if (id.state == IdState::kTimewait || id.state == IdState::kClosed)
    return SendCm(core, id, {.type = CmType::kDrep});
  if (id.state == IdState::kDreqSent) {
    SendCm(core, id, {.type = CmType::kDrep});
    EnterTimewait(core, id);
  } else if (id.state == IdState::kEstablished || id.state == IdState::kRepSent) {
    core.timeouts.Cancel(id.timer);
    id.state = IdState::kDreqReceived;
    id.was_connected = true;
  } else {
    return;
  }
  RaiseCm(core, id, {.type = CmEventType::kDisconnected});
}

void Resend(Core& core, CmId& id) {
  --id.tries_left;
  core.Schedule(id.timer, core.now + id.retry_interval);
  SendCm(core, id, id.state == IdState::kDreqSent ? CmMessage{.type = CmType::kDreq} : id.ours);
}

}  // namespace

void RaiseCm(Core& core, CmId& id, const CmEvent& event) {
  if (core.Wants(Record::kEvent)) {
    const std::string text = std::string(Name(event.type)) +
                             (event.status != 0 ? " status " + std::to_string(event.status) : "");
    core.Emit({.kind = Record::kEvent, .host = id.host, .text = text});
  }
  core.sink.OnCmEvent(id, event);
}

void SendCm(Core& core, CmId& id, CmMessage message) {
  message.sender_id = id.handle;
  message.receiver_id = id.theirs.sender_id;
  if (message.type == CmType::kDreq) message.qp_num = id.theirs.qp_num;
  SendMad(core, *id.host, id.route, message);
}

void StartExchange(Core& core, CmId& id, CmId::State state) {
  id.state = state;
  id.tries_left = kCmTries;
  id.retry_interval = kResponseTimeout;
  Resend(core, id);
}

void EnterTimewait(Core& core, CmId& id) {
  id.state = IdState::kTimewait;
  core.Schedule(id.timer, core.now + kTimewait);
}

void FlushQpOf(Core& core, const CmId& id) {
  if (Qp* qp = core.qps.Find(id.qp); qp != nullptr && qp->state != QpState::kReset)
    FailQp(core, *qp);
}

void Close(Core& core, CmId& id) {
  core.timeouts.Cancel(id.timer);
  id.state = IdState::kClosed;
  FlushQpOf(core, id);
}

[[gnu::noinline]] void OnCmMessage(Core& core, const Packet& packet) {
  const CmMessage message = packet.cm();
  if (message.type == CmType::kReq) return OnReq(core, packet, message);
  Handle receiver = message.receiver_id;
  // An active end that gives up has not yet learnt the passive end's id.
  if (const auto known = core.cm_requests.find(message.sender_id);
      receiver == 0 && known != core.cm_requests.end())
    receiver = known->second;
  CmId* id = core.cm_ids.Find(receiver);
  if (id == nullptr || id->host != packet.route.destination) {
    if (message.type == CmType::kRep) Answer(core, packet, message, CmType::kRej, kRejectUnknownId);
    if (message.type == CmType::kDreq) Answer(core, packet, message, CmType::kDrep);
    return;
  }
  if (message.type == CmType::kRep) OnRep(core, *id, message);
  if (message.type == CmType::kRtu) OnRtu(core, *id);
  if (message.type == CmType::kRej) OnRej(core, *id, message);
  if (message.type == CmType::kDreq) OnDreq(core, *id);
  if (message.type == CmType::kMra && id->state == IdState::kReqSent)
    id->retry_interval = kServiceTimeout;
  if (message.type == CmType::kDrep && id->state == IdState::kDreqSent) {
    EnterTimewait(core, *id);
    RaiseCm(core, *id, {.type = CmEventType::kDisconnected});
  }
}

void OnCmTimer(Core& core, CmId& id) {
  if (id.host->dead()) return;
  if (id.state == IdState::kResolvingAddress || id.state == IdState::kResolvingRoute)
    return OnResolveTimer(core, id);
  if (id.state == IdState::kTimewait) {
    id.state = IdState::kClosed;
    return RaiseCm(core, id, {.type = CmEventType::kTimewaitExit});
  }
  if (id.tries_left != 0) return Resend(core, id);
  const bool disconnecting = id.state == IdState::kDreqSent;
  disconnecting ? EnterTimewait(core, id) : Close(core, id);
  RaiseCm(core, id,
          {.type = disconnecting ? CmEventType::kDisconnected : CmEventType::kUnreachable,
           .status = -ETIMEDOUT});
}

}  // namespace simverbs::sim
