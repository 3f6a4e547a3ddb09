// UD queue pairs and address handles: one packet a message, and no word of a loss.
#include "backend_sim/core/fabric.h"
#include "backend_sim/core/format.h"
#include "backend_sim/core/ip_header.h"
#include "backend_sim/core/transport.h"
#include "backend_sim/core/verbs.h"

namespace simverbs::sim {
namespace {

constexpr uint32_t kUseOwnQkey = 0x8000'0000;

CompletionStatus SendDatagram(Core& core, Qp& qp) {
  const uint64_t sequence = qp.sends.head;
  const SendEntry& entry = qp.sends[sequence];
  const Address* address = core.addresses.Find(static_cast<Handle>(entry.destination.address));
  const bool immediate = entry.opcode == Opcode::kSendWithImmediate;
  const char* wrong = entry.opcode != Opcode::kSend && !immediate
                          ? "is not a SEND, and UD has nothing else"
                      : address == nullptr   ? "outlived its address handle"
                      : address->pd != qp.pd ? "uses an address handle of another protection domain"
                                             : nullptr;
  if (wrong != nullptr) {
    core.Report(*qp.host, MisuseKind::kBadCall,
                Format("a request on UD QP %u %s", qp.number, wrong));
    return CompletionStatus::kLocalQpOperationError;
  }
  if (const CompletionStatus status = CheckRequest(core, qp, sequence);
      status != CompletionStatus::kSuccess)
    return status;

  Packet& packet = NewPacket(core, *qp.host, address->route, entry.length);
  if (!FetchPayload(core, qp, sequence, 0, packet.payload())) {
    Release(core, packet);
    return CompletionStatus::kLocalProtectionError;
  }
  packet.op = immediate ? WireOp::kDatagramImmediate : WireOp::kDatagram;
  packet.source_qp = qp.number;
  packet.destination_qp = entry.destination.qp_num & kPsnMask;
  packet.psn = qp.requester.sent_psn++ & kPsnMask;
  packet.key =
      (entry.destination.qkey & kUseOwnQkey) != 0 ? *qp.attributes.qkey : entry.destination.qkey;
  packet.immediate = entry.immediate;
  packet.solicited = Has(entry.flags, SendFlags::kSolicited);
  Transmit(core, packet);
  return CompletionStatus::kSuccess;
}

}  // namespace

Made<Address> CreateAddress(Core& core, Pd& pd, const Path& path) {
  Host& host = *pd.host;
  if (const int error = core.Enter(host, Call::kCreateAh)) return {.error = error};
  if (const int error = CheckPath(core, host, path, "an address handle")) return {.error = error};
  const Made<Address> made =
      core.Create(core.addresses, host, ObjectKind::kAddress, HandleTable<Address>::kCapacity);
  if (Address* address = made.object) {
    address->pd = &pd;
    address->route = FindRoute(core, host, path);
    ++pd.users;
  }
  return made;
}

void DestroyAddress(Core& core, Address& address) {
  --address.pd->users;
  core.Destroy(core.addresses, address);
}

[[gnu::noinline]] bool SendNextDatagram(Core& core, Qp& qp) {
  if (qp.state != QpState::kReadyToSend || qp.sends.empty()) return false;
  const CompletionStatus status = SendDatagram(core, qp);
  RetireSend(core, qp, status);
  if (status != CompletionStatus::kSuccess) FailQp(core, qp);
  return !qp.sends.empty();
}

[[gnu::noinline]] void OnDatagram(Core& core, Qp& qp, Packet& packet) {
  if (qp.state < QpState::kReadyToReceive || qp.state == QpState::kError) return;
  if (packet.key != *qp.attributes.qkey) {
    ++qp.host->qkey_violations;
    core.Report(*qp.host, MisuseKind::kRemoteKey,
                Format("a datagram with Q_Key 0x%x is dropped by QP %u, whose Q_Key is 0x%x",
                       packet.key, qp.number, *qp.attributes.qkey));
    return;
  }
  if (packet.payload_bytes > qp.mtu_bytes || !TakeReceive(core, qp)) return;

  Completion completion{.opcode = CompletionOpcode::kReceive,
                        .length = kGrhBytes + packet.payload_bytes,
                        .source_qp = packet.source_qp,
                        .source_lid = packet.source->lid};
  completion.status = FillReceive(core, qp, kGrhBytes, packet.payload());
  if (completion.ok() && packet.route.global) {
    const bool roce = qp.host->config.link_layer == LinkLayer::kEthernet;
    const uint32_t transport_bytes = packet.wire_bytes() - packet.route.framing_bytes + 4;
    auto header = IpHeaderOf(packet, transport_bytes + (roce ? 8 : 0),
                             roce ? kProtocolUdp : kProtocolInfiniBand);
    completion.status = FillReceive(core, qp, 0, std::as_writable_bytes(std::span(header)));
    completion.flags = CompletionFlags::kGrh;
  }
  if (packet.Is(kHasImmediate)) {
    completion.flags = completion.flags | CompletionFlags::kImmediate;
    completion.immediate = packet.immediate;
  }
  RetireReceive(core, qp, completion, packet.solicited);
  if (!completion.ok()) FailQp(core, qp);
}

}  // namespace simverbs::sim
