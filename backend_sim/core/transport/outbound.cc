#include "transport/outbound.h"

#include <algorithm>

#include "hca/hca.h"

namespace simverbs::sim {
namespace {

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

}  // namespace

PacketBuffer& NewPacketToPeer(const Qp& qp, WireOp op, uint64_t psn, uint32_t payload_bytes) {
  PacketBuffer& packet = qp.device->hardware.fabric.NewPacket(qp.header, payload_bytes);
  packet.SetOpcode(qp.traits->service, op);

  packet.psn = psn & kPsnMask;
  return packet;
}

PacketBuffer* CutPacket(Qp& qp, uint64_t sequence, uint32_t index) {
  const SendWqe& wqe = qp.sq[sequence];
  const uint32_t offset = index * qp.mtu_bytes;
  const bool first = index == 0;
  const bool last = index + 1 == wqe.packets;
  const WireOp op =
      IsWrite(wqe.opcode) ? WriteOp(wqe.opcode, first, last) : SendOp(wqe.opcode, first, last);
  PacketBuffer& packet =
      NewPacketToPeer(qp, op, wqe.first_psn + index, std::min(qp.mtu_bytes, wqe.length - offset));
  packet.address = wqe.remote_address + offset;
  packet.dma_bytes = wqe.length - offset;
  packet.key = wqe.rkey;
  packet.immediate = wqe.immediate;
  packet.xrc_srq = wqe.remote_srq;
  packet.solicited = last && Has(wqe.flags, SendFlags::kSolicited);
  if (FetchPayload(qp, sequence, offset, packet.payload())) return &packet;
  qp.device->hardware.fabric.Release(packet);
  return nullptr;
}

}  // namespace simverbs::sim
