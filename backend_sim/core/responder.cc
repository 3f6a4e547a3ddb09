// The responder of an RC queue pair: takes requests in PSN order, does each once, and replies in
// the same order.
#include "backend_sim/core/dma.h"
#include "backend_sim/core/fabric.h"
#include "backend_sim/core/format.h"
#include "backend_sim/core/transport.h"

namespace simverbs::sim {
namespace {

Packet& NewResponse(Core& core, Qp& qp, WireOp op, uint8_t syndrome, uint32_t psn,
                    uint32_t payload_bytes) {
  Packet& packet = NewPacket(core, *qp.host, qp.route, payload_bytes);
  packet.op = op;
  packet.syndrome = syndrome;
  packet.source_qp = qp.number;
  packet.destination_qp = *qp.attributes.remote_qp;
  packet.psn = psn & kPsnMask;
  packet.msn = qp.responder.msn & kPsnMask;
  return packet;
}

// Sends the NAK at once, and moves to error. An `event` stands in where no receive has failed.
[[gnu::cold, gnu::noinline]] void Abort(Core& core, Qp& qp, uint32_t psn, uint8_t syndrome,
                                        std::optional<AsyncEvent> event) {
  Transmit(core, NewResponse(core, qp, WireOp::kAck, syndrome, psn, 0));
  if (event) core.Raise(*qp.host, &qp, *event);
  FailQp(core, qp);
}

// Sends one packet of `reply`, and says whether that was its last or the QP has failed.
bool SendReply(Core& core, Qp& qp, Reply& reply) {
  if (reply.op != WireOp::kReadRequest) {
    Packet& packet = NewResponse(core, qp, reply.op, reply.syndrome, reply.psn, 0);
    packet.swap_or_add = reply.value;
    Transmit(core, packet);
    return true;
  }
  const uint32_t bytes = std::min(qp.mtu_bytes, reply.length - reply.offset);
  const bool last = reply.offset + bytes == reply.length;
  const WireOp op = reply.offset == 0
                        ? (last ? WireOp::kReadResponseOnly : WireOp::kReadResponseFirst)
                        : (last ? WireOp::kReadResponseLast : WireOp::kReadResponseMiddle);
  Packet& packet = NewResponse(core, qp, op, kSyndromeAck, reply.psn, bytes);
  if (bytes != 0) {
    // All that is left is checked each time: the key may have died since the last packet.
    const Dma dma{qp.pd,
                  qp.handle,
                  reply.key,
                  Access::kRemoteRead,
                  reply.value + reply.offset,
                  reply.length - reply.offset};
    const std::byte* memory = Translate(core, dma);
    if (memory == nullptr || !Load(core, *qp.host, memory, packet.payload())) {
      if (memory == nullptr) ReportRefusal(core, dma, "a peer's READ of");
      Release(core, packet);
      Abort(core, qp, reply.psn, kNakRemoteAccess, AsyncEvent::kQpAccessError);
      return true;
    }
  }
  ++reply.psn;
  reply.offset += bytes;
  Transmit(core, packet);
  return last;
}

[[gnu::noinline]] void Respond(Core& core, Qp& qp, Reply reply) {
  if (qp.responder.replies.empty() && SendReply(core, qp, reply)) return;
  qp.responder.replies.push_back(reply);
  RequestLink(core, qp);
}

void Acknowledge(Core& core, Qp& qp, uint32_t psn) {
  qp.responder.replies.empty()
      ? Transmit(core, NewResponse(core, qp, WireOp::kAck, kSyndromeAck, psn, 0))
      : Respond(core, qp, {.psn = psn});
}

// Earlier requests were good, so their replies go first. False if one of them fails.
[[gnu::cold, gnu::noinline]] bool FinishReplies(Core& core, Qp& qp) {
  while (!qp.responder.replies.empty()) SendNextReply(core, qp);
  return qp.state != QpState::kError;
}

[[gnu::cold, gnu::noinline]] void RefuseRequest(Core& core, Qp& qp, const Packet& packet,
                                                const std::string& why) {
  core.Report(*qp.host, MisuseKind::kRemoteKey,
              Format("a peer's %s on QP %u ", InfoOf(packet.op).name, qp.number) + why);
  if (FinishReplies(core, qp))
    Abort(core, qp, packet.psn, kNakInvalidRequest, AsyncEvent::kQpRequestError);
}

[[gnu::cold, gnu::noinline]] void FailReceive(Core& core, Qp& qp, const Packet& packet,
                                              CompletionStatus status, uint8_t syndrome) {
  if (!FinishReplies(core, qp)) return;
  RetireReceive(core, qp, {.status = status}, false);
  Abort(core, qp, packet.psn, syndrome, std::nullopt);
}

[[gnu::cold, gnu::noinline]] void RefuseAccess(Core& core, Qp& qp, const Packet& packet,
                                               const Dma& dma, const char* what) {
  if (Translate(core, dma) == nullptr) ReportRefusal(core, dma, what);
  if (qp.receive.taken)
    return FailReceive(core, qp, packet, CompletionStatus::kLocalAccessError, kNakRemoteAccess);
  if (FinishReplies(core, qp))
    Abort(core, qp, packet.psn, kNakRemoteAccess, AsyncEvent::kQpAccessError);
}

bool Allows(Core& core, Qp& qp, const Packet& packet, Access access) {
  if (Has(*qp.attributes.access, access)) return true;
  RefuseRequest(core, qp, packet, "is not among the QP's access flags");
  return false;
}

// False, after an RNR NAK, if no receive is posted.
bool NeedReceive(Core& core, Qp& qp, const Packet& packet) {
  if (TakeReceive(core, qp)) return true;
  qp.responder.nak_sent = true;
  Respond(core, qp,
          {.syndrome = static_cast<uint8_t>(kRnrNak | *qp.attributes.min_rnr_timer),
           .psn = packet.psn});
  return false;
}

// The packet of a SEND or WRITE has been done.
void AcceptPacket(Core& core, Qp& qp, const Packet& packet, uint16_t traits) {
  Responder& responder = qp.responder;
  responder.expected_psn = (packet.psn + 1) & kPsnMask;
  responder.offset += packet.payload_bytes;
  responder.in_message = traits & (kIsSend | kIsWrite);
  if ((traits & kLast) != 0) {
    ++responder.msn;
    responder.in_message = 0;
    responder.offset = 0;
  }
  if (packet.ack_request) Acknowledge(core, qp, packet.psn);
}

void OnSend(Core& core, Qp& qp, Packet& packet, uint16_t traits) {
  if ((traits & kFirst) != 0 && !NeedReceive(core, qp, packet)) return;
  const uint32_t offset = qp.responder.offset;
  if (const CompletionStatus status = FillReceive(core, qp, offset, packet.payload());
      status != CompletionStatus::kSuccess) {
    return FailReceive(
        core, qp, packet, status,
        status == CompletionStatus::kLocalLengthError ? kNakInvalidRequest : kNakRemoteOperation);
  }
  if ((traits & kLast) != 0) {
    Completion completion{.opcode = CompletionOpcode::kReceive,
                          .length = offset + packet.payload_bytes};
    if ((traits & kHasImmediate) != 0) {
      completion.flags = CompletionFlags::kImmediate;
      completion.immediate = packet.immediate;
    } else if ((traits & kHasIeth) != 0) {
      if (!InvalidateKey(core, qp, packet.key, MisuseKind::kRemoteKey))
        return FailReceive(core, qp, packet, CompletionStatus::kRemoteInvalidRequest,
                           kNakRemoteAccess);
      completion.flags = CompletionFlags::kInvalidated;
      completion.invalidated_rkey = packet.key;
    }
    RetireReceive(core, qp, completion, packet.solicited);
  }
  AcceptPacket(core, qp, packet, traits);
}

void OnWrite(Core& core, Qp& qp, Packet& packet, uint16_t traits) {
  Responder& responder = qp.responder;
  if (!Allows(core, qp, packet, Access::kRemoteWrite)) return;
  if ((traits & kFirst) != 0) {
    responder.write_address = packet.address;
    responder.write_key = packet.key;
    responder.write_length = packet.dma_bytes;
  }
  const uint32_t left = responder.write_length - responder.offset;
  if ((traits & kLast) != 0 ? packet.payload_bytes != left : packet.payload_bytes > left)
    return RefuseRequest(core, qp, packet, "does not match the length that it announced");
  const bool immediate = (traits & kHasImmediate) != 0;
  if (immediate && !NeedReceive(core, qp, packet)) return;
  if (packet.payload_bytes != 0) {
    const Dma dma{qp.pd,
                  qp.handle,
                  responder.write_key,
                  Access::kRemoteWrite,
                  responder.write_address + responder.offset,
                  left};
    std::byte* memory = Translate(core, dma);
    if (memory == nullptr || !Store(core, *qp.host, memory, packet.payload(), responder.offset))
      return RefuseAccess(core, qp, packet, dma, "a peer's WRITE to");
  }
  if (immediate) {
    const Tamper* tamper = qp.receive.entry.tamper.get();
    if (tamper != nullptr && tamper->status)
      return FailReceive(core, qp, packet, *tamper->status, kNakRemoteOperation);
    RetireReceive(core, qp,
                  {.opcode = CompletionOpcode::kReceiveWriteWithImmediate,
                   .length = responder.write_length,
                   .immediate = packet.immediate,
                   .flags = CompletionFlags::kImmediate},
                  packet.solicited);
  }
  AcceptPacket(core, qp, packet, traits);
}

Dma ReadAccess(const Qp& qp, const Packet& packet) {
  return {qp.pd, qp.handle, packet.key, Access::kRemoteRead, packet.address, packet.dma_bytes};
}

Reply ReadReply(const Packet& packet) {
  return {.op = WireOp::kReadRequest,
          .psn = packet.psn,
          .key = packet.key,
          .length = packet.dma_bytes,
          .value = packet.address};
}

void OnRead(Core& core, Qp& qp, const Packet& packet) {
  if (!Allows(core, qp, packet, Access::kRemoteRead)) return;
  // Where the first response goes out at once, it makes this check itself.
  if (!qp.responder.replies.empty() && packet.dma_bytes != 0) {
    const Dma dma = ReadAccess(qp, packet);
    if (Translate(core, dma) == nullptr)
      return RefuseAccess(core, qp, packet, dma, "a peer's READ of");
  }
  qp.responder.expected_psn = (packet.psn + PacketsFor(qp, packet.dma_bytes)) & kPsnMask;
  ++qp.responder.msn;
  Respond(core, qp, ReadReply(packet));
}

[[gnu::noinline]] void OnAtomic(Core& core, Qp& qp, const Packet& packet) {
  Responder& responder = qp.responder;
  if (!Allows(core, qp, packet, Access::kRemoteAtomic)) return;
  if (!qp.host->config.limits.atomics)
    return RefuseRequest(core, qp, packet, "reaches a device without atomics");
  if (packet.address % 8 != 0)
    return RefuseRequest(core, qp, packet, "has an address that is not a multiple of 8");
  const Dma dma{qp.pd, qp.handle, packet.key, Access::kRemoteAtomic, packet.address, 8};
  std::byte* memory = Translate(core, dma);
  uint64_t old = 0;
  if (memory == nullptr ||
      !Load(core, *qp.host, memory, std::as_writable_bytes(std::span(&old, 1))))
    return RefuseAccess(core, qp, packet, dma, "a peer's atomic on");
  const bool adds = packet.op == WireOp::kFetchAdd;
  const uint64_t value = adds ? old + packet.swap_or_add : packet.swap_or_add;
  if ((adds || old == packet.compare) &&
      !Store(core, *qp.host, memory, std::as_bytes(std::span(&value, 1))))
    return RefuseAccess(core, qp, packet, dma, "a peer's atomic on");

  responder.expected_psn = (packet.psn + 1) & kPsnMask;
  ++responder.msn;
  if (responder.atomics.size() > qp.host->config.limits.max_reads)
    responder.atomics.erase(responder.atomics.begin());
  responder.atomics.push_back({.op = WireOp::kAtomicAck, .psn = packet.psn, .value = old});
  Respond(core, qp, responder.atomics.back());
}

// A READ is done again; an atomic is answered from memory; anything else is only acknowledged.
[[gnu::cold, gnu::noinline]] void OnDuplicate(Core& core, Qp& qp, const Packet& packet) {
  Responder& responder = qp.responder;
  if (packet.op == WireOp::kReadRequest) {
    // One that comes so late that its key has died is dropped: nobody waits for it.
    const Dma dma = ReadAccess(qp, packet);
    if (Has(*qp.attributes.access, Access::kRemoteRead) &&
        (dma.length == 0 || Translate(core, dma) != nullptr))
      Respond(core, qp, ReadReply(packet));
  } else if (packet.Is(kHasAtomicEth)) {
    const auto done = std::find_if(responder.atomics.rbegin(), responder.atomics.rend(),
                                   [&](const Reply& reply) { return reply.psn == packet.psn; });
    if (done != responder.atomics.rend()) Respond(core, qp, *done);
  } else if (packet.ack_request) {
    Acknowledge(core, qp, packet.psn);
  }
}

}  // namespace

void OnRequest(Core& core, Qp& qp, Packet& packet) {
  if (qp.state < QpState::kReadyToReceive || qp.state == QpState::kError) return;
  Responder& responder = qp.responder;
  if (qp.state == QpState::kReadyToReceive && !std::exchange(responder.heard, true))
    core.Raise(*qp.host, &qp, AsyncEvent::kCommunicationEstablished);
  if (packet.psn != responder.expected_psn) {
    if (PsnDistance(packet.psn, responder.expected_psn) < 0) return OnDuplicate(core, qp, packet);
    if (!std::exchange(responder.nak_sent, true))
      Respond(core, qp, {.syndrome = kNakSequence, .psn = responder.expected_psn});
    return;
  }
  responder.nak_sent = false;
  const uint16_t traits = InfoOf(packet.op).traits;
  if (responder.in_message != ((traits & kFirst) != 0 ? 0 : traits & (kIsSend | kIsWrite)))
    return RefuseRequest(core, qp, packet, "does not follow from the packet before");
  if ((traits & kLast) != 0 ? packet.payload_bytes > qp.mtu_bytes
                            : packet.payload_bytes != qp.mtu_bytes) {
    return RefuseRequest(core, qp, packet,
                         Format("carries %u bytes, but the path MTU here is %u",
                                packet.payload_bytes, qp.mtu_bytes));
  }
  if ((traits & kIsSend) != 0) return OnSend(core, qp, packet, traits);
  if ((traits & kIsWrite) != 0) return OnWrite(core, qp, packet, traits);
  packet.op == WireOp::kReadRequest ? OnRead(core, qp, packet) : OnAtomic(core, qp, packet);
}

[[gnu::noinline]] bool SendNextReply(Core& core, Qp& qp) {
  Responder& responder = qp.responder;
  if (!SendReply(core, qp, responder.replies[responder.first_reply])) return true;
  if (qp.state == QpState::kError) return false;
  // Sent replies are dropped in bulk, so that a line which never empties still costs little.
  if (++responder.first_reply * 2 >= responder.replies.size()) {
    responder.replies.erase(
        responder.replies.begin(),
        responder.replies.begin() + static_cast<ptrdiff_t>(responder.first_reply));
    responder.first_reply = 0;
  }
  return !responder.replies.empty();
}

}  // namespace simverbs::sim
