// UD, as in the specification's section 9.8.3: one packet a message, and no word of a loss.
#include <array>
#include <span>

#include "hca/hca.h"
#include "simverbs/core/ip_header.h"

namespace simverbs::sim {
namespace {

constexpr uint32_t kUseOwnQkey = 0x8000'0000;

// Null, with a report, if the request's address handle is of no use.
const Route* RouteOfOldest(const Qp& qp) {
  if (qp.host->nic.copies_address_handles) return &qp.datagram_routes[qp.sq.head & qp.sq.mask];
  const Ah* ah =
      qp.host->core.ahs.Find(static_cast<uint32_t>(qp.sq[qp.sq.head].destination.address));
  if (ah != nullptr && ah->pd == qp.pd) return &ah->route;
  Report(qp, MisuseKind::kBadCall,
         Format("a request on UD QP %u %s", qp.number,
                ah == nullptr ? "outlived its address handle"
                              : "uses an address handle of another protection domain"));
  return nullptr;
}

CompletionStatus SendDatagram(Qp& qp) {
  State& core = qp.host->core;
  const SendWqe& wqe = qp.sq[qp.sq.head];
  const Destination& to = wqe.destination;
  const Route* route = RouteOfOldest(qp);
  if (route == nullptr) return CompletionStatus::kLocalQpOperationError;
  StartWqe(qp, qp.sq.head);
  if (wqe.status == CompletionStatus::kLocalLengthError && !qp.host->nic.fails_long_datagrams)
    return CompletionStatus::kSuccess;
  if (wqe.status != CompletionStatus::kSuccess) return wqe.status;
  Packet& packet = core.fabric.NewPacket({.route = *route, .source = qp.host->index}, wqe.length);
  if (!FetchPayload(qp, qp.sq.head, 0, packet.payload())) {
    core.fabric.Release(packet);
    return CompletionStatus::kLocalProtectionError;
  }
  packet.SetOpcode(Service::kUd,
                   HasImmediate(wqe.opcode) ? WireOp::kSendOnlyImmediate : WireOp::kSendOnly);
  packet.source_qp = qp.number;
  packet.destination_qp = to.qp_num & kQpNumberMask;
  packet.psn = qp.unreliable_psn++ & kPsnMask;
  const bool own_qkey = (to.qkey & kUseOwnQkey) != 0 && qp.host->nic.heeds_own_qkey_bit;
  packet.key = own_qkey ? *qp.attributes.qkey : to.qkey;
  packet.immediate = wqe.immediate;
  packet.solicited = Has(wqe.flags, SendFlags::kSolicited);
  qp.host->arbiter.Send(packet);
  return CompletionStatus::kSuccess;
}

// RoCE has no service levels, and mlx5 uses that field of a completion to say what the 40 bytes
// hold. UCX depends on it.
uint8_t PacketTypeOf(const Route& route) {
  if (route.gid_type != GidType::kRoceV2) return 0;
  return IsMappedIpv4(route.destination_gid) ? 2 : 1;
}

}  // namespace

[[gnu::noinline]] bool SendNextUd(Qp& qp) {
  if (qp.state != QpState::kReadyToSend || qp.sq.empty()) return false;
  const CompletionStatus status = SendDatagram(qp);
  RetireSend(qp, status);
  if (status != CompletionStatus::kSuccess) FailSendQueue(qp);
  return !qp.sq.empty();
}

[[gnu::noinline]] void ReceiveUd(Qp& qp, Packet& packet) {
  Host& host = *qp.host;
  if (packet.key != *qp.attributes.qkey) {
    ++host.qkey_violations;
    ++host.counters.discards;
    Note(qp, MisuseKind::kRemoteKey,
         Format("a datagram with Q_Key 0x%x is dropped by QP %u, whose Q_Key is 0x%x", packet.key,
                qp.number, *qp.attributes.qkey));
    return;
  }
  if (packet.payload_bytes > qp.mtu_bytes || !TakeReceive(qp)) {
    ++host.counters.discards;
    if (packet.payload_bytes <= qp.mtu_bytes) ++host.counters.discards_for_no_receive;
    Note(qp, MisuseKind::kNoReceive,
         Format("a datagram is dropped by QP %u, which has %s", qp.number,
                packet.payload_bytes > qp.mtu_bytes ? "a smaller MTU" : "no receive posted"));
    return;
  }

  Completion completion{.opcode = CompletionOpcode::kReceive,
                        .length = kGrhBytes + packet.payload_bytes,
                        .source_qp = packet.source_qp,
                        .source_lid = host.core.hosts[packet.source]->lid,
                        .service_level = PacketTypeOf(packet.route)};
  completion.status = FillReceive(qp, kGrhBytes, packet.payload(), true);
  if (completion.ok() && packet.route.global) {
    std::array<uint8_t, kGrhBytes> header = NetworkHeaderOf(packet);
    completion.status = FillReceive(qp, 0, std::as_writable_bytes(std::span(header)), true);
    completion.flags = CompletionFlags::kGrh;
  }
  if (packet.Is(kHasImmediate)) {
    completion.flags = completion.flags | CompletionFlags::kImmediate;
    completion.immediate = packet.immediate;
  }
  RetireReceive(qp, completion, packet.solicited);
  if (!completion.ok()) FailQp(qp);
}

}  // namespace simverbs::sim
