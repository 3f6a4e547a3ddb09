#include "transport/transports.h"

#include <algorithm>

#include "cm/cm.h"
#include "hca/hca.h"
#include "hca/report.h"
#include "simverbs/text/format.h"
#include "transport/lost_waits.h"

namespace simverbs::sim {
namespace {

constexpr TransportTraits kTransports[] = {
    {.type = QpType::kReliable, .name = "RC", .service = Service::kRc, .opcodes = kRcOpcodes},
    {.type = QpType::kUnreliable,
     .name = "UC",
     .service = Service::kUc,
     .reliable = false,
     .opcodes = kUcOpcodes},
    {.type = QpType::kDatagram,
     .name = "UD",
     .service = Service::kUd,
     .connected = false,
     .reliable = false,
     .opcodes = kUdOpcodes},
    {.type = kXrcSend,
     .name = "XRC",
     .service = Service::kXrc,
     .receives = false,
     .opcodes = kRcOpcodes},
    {.type = kXrcReceive, .name = "XRC", .service = Service::kXrc, .sends = false},
};

WireOp SendOp(Opcode opcode, bool first, bool last) {
  if (!last) return first ? WireOp::kSendFirst : WireOp::kSendMiddle;
  if (opcode == Opcode::kSendWithInvalidate)
    return first ? WireOp::kSendOnlyInvalidate : WireOp::kSendLastInvalidate;
  if (HasImmediate(opcode)) return first ? WireOp::kSendOnlyImmediate : WireOp::kSendLastImmediate;
  return first ? WireOp::kSendOnly : WireOp::kSendLast;
}

WireOp WriteOp(Opcode opcode, bool first, bool last) {
  if (!last) return first ? WireOp::kWriteFirst : WireOp::kWriteMiddle;
  if (HasImmediate(opcode))
    return first ? WireOp::kWriteOnlyImmediate : WireOp::kWriteLastImmediate;
  return first ? WireOp::kWriteOnly : WireOp::kWriteLast;
}

// Nothing is sent back. But the simulator can look into the sender, and leave word there.
[[gnu::cold, gnu::noinline]] void Discard(Host& host, const Qp* qp, const Packet& packet) {
  ++host.counters.discards;
  Qp* sender = QpByNumber(*host.core.hosts[packet.source], packet.source_qp);
  if (sender == nullptr || packet.Is(kIsResponse)) return;
  // A queue pair that is still being set up needs all of the wait.
  if (qp == nullptr || qp->state == QpState::kError) HurryRetryOf(host.core, packet);
  std::string why = WhyDiscarded(host, qp, packet);
  if (sender->transport->reliable)
    return sender->trouble.OnDiscard(std::move(why), qp != nullptr && qp->state == QpState::kError);
  Note(*sender, MisuseKind::kWrongPeer,
       Format("the packets of %s QP %u are dropped, because ", sender->transport->name,
              sender->number) +
           why);
}

bool Accepts(const Qp& qp, const Packet& packet) {
  const TransportTraits& transport = *qp.transport;
  if (packet.service != transport.service || !IsReceiving(qp)) return false;
  if (!transport.connected)
    return packet.route.gid_type != GidType::kRoceV1 || qp.host->nic.roce_v1;
  if (qp.header.route.destination != packet.source ||
      qp.header.route.gid_type != packet.route.gid_type)
    return false;
  return packet.Is(kIsResponse) ? transport.sends : transport.receives;
}

}  // namespace

const TransportTraits* TraitsOf(QpType type) {
  const TransportTraits* found = std::ranges::find(kTransports, type, &TransportTraits::type);
  return found != std::end(kTransports) ? found : nullptr;
}

bool TakeTurn(Qp& qp) {
  if (!qp.transport->connected) return SendNextUd(qp);
  if (!qp.transport->reliable) return SendNextUc(qp);
  const bool more_replies = qp.responder.has_replies() && qp.responder.SendNext();
  const bool more_requests = qp.requester.SendNext();
  return more_replies || more_requests;
}

void ReceivePacket(Host& host, Packet& packet) {
  if (packet.is_cm()) return OnCmMessage(host, packet);
  Qp* qp = QpByNumber(host, packet.destination_qp);
  if (qp == nullptr || !Accepts(*qp, packet)) {
    Discard(host, qp, packet);
  } else if (packet.Is(kIsResponse)) {
    qp->requester.OnResponse(packet);
  } else if (qp->transport->reliable) {
    qp->responder.OnRequest(packet);
  } else if (qp->transport->connected) {
    ReceiveUc(*qp, packet);
  } else {
    ReceiveUd(*qp, packet);
  }
}

Packet& NewPacketToPeer(const Qp& qp, WireOp op, uint64_t psn, uint32_t payload_bytes) {
  Packet& packet = qp.host->core.fabric.NewPacket(qp.header, payload_bytes);
  packet.SetOpcode(qp.transport->service, op);

  packet.psn = psn & kPsnMask;
  return packet;
}

Packet* CutPacket(Qp& qp, uint64_t sequence, uint32_t index) {
  const SendWqe& wqe = qp.sq[sequence];
  const uint32_t offset = index * qp.mtu_bytes;
  const bool first = index == 0;
  const bool last = index + 1 == wqe.packets;
  const WireOp op =
      IsWrite(wqe.opcode) ? WriteOp(wqe.opcode, first, last) : SendOp(wqe.opcode, first, last);
  Packet& packet =
      NewPacketToPeer(qp, op, wqe.first_psn + index, std::min(qp.mtu_bytes, wqe.length - offset));
  packet.address = wqe.remote_address + offset;
  packet.dma_bytes = wqe.length - offset;
  packet.key = wqe.rkey;
  packet.immediate = wqe.immediate;
  packet.xrc_srq = wqe.remote_srq;
  packet.solicited = last && Has(wqe.flags, SendFlags::kSolicited);
  if (FetchPayload(qp, sequence, offset, packet.payload())) return &packet;
  qp.host->core.fabric.Release(packet);
  return nullptr;
}

}  // namespace simverbs::sim
