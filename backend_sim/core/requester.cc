// The requester of an RC queue pair: cuts requests into packets, retires them as they are
// acknowledged, and goes back to the oldest unacknowledged packet when something is lost.
#include "backend_sim/core/dma.h"
#include "backend_sim/core/fabric.h"
#include "backend_sim/core/format.h"
#include "backend_sim/core/transport.h"

namespace simverbs::sim {
namespace {

// A long message asks for an ACK this often, and stops this far ahead of the last one.
constexpr uint32_t kPacketsPerAck = 64;
constexpr uint64_t kWindowPackets = 1 << 14;
constexpr uint8_t kRetryForEver = 7;

// The specification's table: 10 us, 20 us, 30 us, 40 us, 60 us, 80 us, ... and 0 for 655.36 ms.
Duration RnrDelay(uint32_t code) {
  if (code == 0) code = 32;
  return std::chrono::microseconds(code == 1 ? 10 : (code % 2 == 0 ? 10 : 15) << (code / 2));
}

// The timer is left alone while the deadline only moves away, and catches up when it fires.
void SetDeadline(Core& core, Qp& qp, Time deadline) {
  qp.requester.deadline = deadline;
  if (deadline != kNever && (!qp.timer.pending() || deadline < qp.timer.when))
    core.Schedule(qp.timer, deadline);
}

void RestartAckTimer(Core& core, Qp& qp) {
  const uint8_t exponent = *qp.attributes.ack_timeout;
  const bool waiting = exponent != 0 && qp.requester.unacked_psn != qp.requester.next_psn;
  SetDeadline(core, qp, waiting ? core.now + Duration(int64_t{4096} << exponent) : kNever);
}

[[gnu::cold, gnu::noinline]] void FailOldest(Core& core, Qp& qp, CompletionStatus status) {
  RetireSend(core, qp, status);
  FailQp(core, qp);
}

// Retires, in order, every request that has nothing left to wait for.
void RetireFinished(Core& core, Qp& qp) {
  Requester& requester = qp.requester;
  while (!qp.sends.empty()) {
    const SendEntry& entry = qp.sends[qp.sends.head];
    if (!entry.started) return;
    if (entry.status != CompletionStatus::kSuccess) return FailOldest(core, qp, entry.status);
    if (entry.end_psn() > requester.unacked_psn) return;
    if (qp.sends.head == requester.next) {
      ++requester.next;
    } else if (AwaitsData(entry.opcode)) {
      --requester.reads_in_flight;
    }
    RetireSend(core, qp, CompletionStatus::kSuccess);
  }
}

void GoBack(Core& core, Qp& qp) {
  Requester& requester = qp.requester;
  requester.next = qp.sends.head;
  requester.next_psn = requester.unacked_psn;
  requester.reads_in_flight = 0;
  requester.rewound = true;
  requester.deadline = kNever;
  RequestLink(core, qp);
}

[[gnu::cold, gnu::noinline]] void Retry(Core& core, Qp& qp) {
  if (qp.requester.retries_left == 0) return FailOldest(core, qp, CompletionStatus::kRetryExceeded);
  --qp.requester.retries_left;
  GoBack(core, qp);
}

[[gnu::cold, gnu::noinline]] void OnGap(Core& core, Qp& qp) {
  if (!qp.requester.rewound && !qp.requester.rnr_waiting) Retry(core, qp);
}

void AdvanceTo(Core& core, Qp& qp, uint64_t psn) {
  Requester& requester = qp.requester;
  requester.unacked_psn = psn;
  requester.next_psn = std::max(requester.next_psn, psn);
  requester.retries_left = *qp.attributes.retries;
  requester.rnr_retries_left = *qp.attributes.rnr_retries;
  requester.rewound = requester.rnr_waiting = false;
  RestartAckTimer(core, qp);
  RetireFinished(core, qp);
  if (qp.state != QpState::kError && requester.next != qp.sends.tail) RequestLink(core, qp);
}

// Takes everything before `psn` as received. False if that passes a READ or atomic whose
// response has not come, which shows that the response was lost, or if the QP has failed.
bool AcknowledgeBefore(Core& core, Qp& qp, uint64_t psn) {
  while (qp.requester.unacked_psn < psn) {
    const SendEntry& oldest = qp.sends[qp.sends.head];
    if (AwaitsData(oldest.opcode)) {
      OnGap(core, qp);
      return false;
    }
    AdvanceTo(core, qp, std::min(psn, oldest.end_psn()));
    if (qp.state == QpState::kError) return false;
  }
  return true;
}

[[gnu::cold, gnu::noinline]] void OnNak(Core& core, Qp& qp, uint8_t syndrome) {
  Requester& requester = qp.requester;
  switch (syndrome) {
    case kNakSequence: return OnGap(core, qp);
    case kNakInvalidRequest: return FailOldest(core, qp, CompletionStatus::kRemoteInvalidRequest);
    case kNakRemoteAccess: return FailOldest(core, qp, CompletionStatus::kRemoteAccessError);
    case kNakRemoteOperation: return FailOldest(core, qp, CompletionStatus::kRemoteOperationError);
    default: break;
  }
  if (requester.rnr_waiting) return;
  if (requester.rnr_retries_left == 0)
    return FailOldest(core, qp, CompletionStatus::kRnrRetryExceeded);
  if (requester.rnr_retries_left != kRetryForEver) --requester.rnr_retries_left;
  requester.retries_left = *qp.attributes.retries;
  GoBack(core, qp);
  requester.rnr_waiting = true;
  SetDeadline(core, qp, core.now + RnrDelay(syndrome & 0x1fU));
}

// Lands a READ response or an atomic's old value, which is the next that was due.
void OnData(Core& core, Qp& qp, Packet& packet, uint64_t psn) {
  const SendEntry& entry = qp.sends[qp.sends.head];
  const uint32_t offset = static_cast<uint32_t>(psn - entry.first_psn) * qp.mtu_bytes;
  const bool atomic = packet.op == WireOp::kAtomicAck;
  const std::span<std::byte> data =
      atomic ? std::as_writable_bytes(std::span(&packet.swap_or_add, 1)) : packet.payload();
  if (!(atomic ? IsAtomic(entry.opcode) : entry.opcode == Opcode::kRead) ||
      data.size() != std::min(qp.mtu_bytes, entry.length - offset)) {
    return FailOldest(core, qp, CompletionStatus::kBadResponse);
  }
  if (entry.tamper) entry.tamper->Apply(offset, data);
  const std::span<const Sge> sges = qp.sends.SgesOf(qp.sends.head);
  if (!Transfer<Direction::kScatter>(core, *qp.pd, sges, offset, data)) {
    if (const auto bad = FindBadSge(core, *qp.pd, sges, Access::kLocalWrite))
      ReportRefusal(core, *bad, std::string(Name(entry.opcode)) + " into");
    return FailOldest(core, qp, CompletionStatus::kLocalProtectionError);
  }
  AdvanceTo(core, qp, psn + 1);
}

WireOp PayloadOp(Opcode opcode, bool first, bool last) {
  const auto base = static_cast<int>(IsWrite(opcode) ? WireOp::kWriteFirst : WireOp::kSendFirst);
  if (!last) return static_cast<WireOp>(base + (first ? 0 : 1));
  if (opcode == Opcode::kSendWithInvalidate)
    return first ? WireOp::kSendOnlyInvalidate : WireOp::kSendLastInvalidate;
  const bool immediate =
      opcode == Opcode::kSendWithImmediate || opcode == Opcode::kWriteWithImmediate;
  return static_cast<WireOp>(base + (first ? 4 : 2) + (immediate ? 1 : 0));
}

// Sends the packet at next_psn. False if its payload cannot be read.
bool SendPacket(Core& core, Qp& qp, const SendEntry& entry) {
  Requester& requester = qp.requester;
  const auto index = static_cast<uint32_t>(requester.next_psn - entry.first_psn);
  const uint32_t offset = index * qp.mtu_bytes;
  const bool fetches = AwaitsData(entry.opcode);
  const bool last = fetches || index + 1 == entry.packets;
  Packet& packet = NewPacket(core, *qp.host, qp.route,
                             fetches ? 0 : std::min(qp.mtu_bytes, entry.length - offset));
  packet.source_qp = qp.number;
  packet.destination_qp = *qp.attributes.remote_qp;
  packet.psn = requester.next_psn & kPsnMask;
  packet.ack_request = last || index % kPacketsPerAck == kPacketsPerAck - 1;
  packet.address = entry.remote_address + offset;
  packet.dma_bytes = entry.length - offset;
  packet.key = entry.rkey;
  if (!fetches) {
    packet.op = PayloadOp(entry.opcode, index == 0, last);
    packet.immediate = entry.immediate;
    packet.solicited = last && Has(entry.flags, SendFlags::kSolicited);
    if (!FetchPayload(core, qp, requester.next, offset, packet.payload())) {
      Release(core, packet);
      return false;
    }
  } else if (entry.opcode == Opcode::kRead) {
    packet.op = WireOp::kReadRequest;
  } else {
    const bool swaps = entry.opcode == Opcode::kCompareSwap;
    packet.op = swaps ? WireOp::kCompareSwap : WireOp::kFetchAdd;
    packet.swap_or_add = swaps ? entry.swap : entry.compare_or_add;
    packet.compare = swaps ? entry.compare_or_add : 0;
  }
  if (fetches) ++requester.reads_in_flight;
  if (last) ++requester.next;
  requester.next_psn = last ? entry.end_psn() : requester.next_psn + 1;
  requester.sent_psn = std::max(requester.sent_psn, requester.next_psn);
  if (requester.deadline == kNever) RestartAckTimer(core, qp);
  Transmit(core, packet);
  return true;
}

// Checks a request that is reached for the first time, and does it if it is a local one.
void Start(Core& core, Qp& qp, SendEntry& entry) {
  entry.started = true;
  if (entry.opcode == Opcode::kBindWindow) {
    entry.status = BindWindow(core, qp, entry.binding, entry.rkey);
  } else if (entry.opcode == Opcode::kLocalInvalidate) {
    if (!InvalidateKey(core, qp, entry.rkey, MisuseKind::kBadCall))
      entry.status = CompletionStatus::kLocalQpOperationError;
  } else {
    entry.status = CheckRequest(core, qp, qp.requester.next);
    if (AwaitsData(entry.opcode) && *qp.attributes.reads == 0) {
      core.Report(
          *qp.host, MisuseKind::kBadCall,
          Format("a READ or atomic can never start on QP %u, whose read depth is 0", qp.number));
    }
  }
}

}  // namespace

bool SendNextRequest(Core& core, Qp& qp) {
  Requester& requester = qp.requester;
  if (qp.state == QpState::kError || requester.next == qp.sends.tail || requester.rnr_waiting)
    return false;
  if (requester.next_psn - requester.unacked_psn >= kWindowPackets) return false;
  SendEntry& entry = qp.sends[requester.next];
  if (Has(entry.flags, SendFlags::kFence) && requester.reads_in_flight != 0) return false;
  if (!entry.started) {
    if (qp.state == QpState::kSendDrained) return false;
    Start(core, qp, entry);
  }
  if (entry.status == CompletionStatus::kSuccess && entry.packets != 0) {
    if (AwaitsData(entry.opcode) && requester.reads_in_flight >= *qp.attributes.reads) return false;
    if (SendPacket(core, qp, entry)) return requester.next != qp.sends.tail;
    entry.status = CompletionStatus::kLocalProtectionError;
  }
  // A failed request holds up the queue until those before it have finished.
  const bool failed = entry.status != CompletionStatus::kSuccess;
  if (!failed) ++requester.next;
  RetireFinished(core, qp);
  return !failed && qp.state != QpState::kError && requester.next != qp.sends.tail;
}

void OnResponse(Core& core, Qp& qp, Packet& packet) {
  if (qp.state != QpState::kReadyToSend && qp.state != QpState::kSendDrained) return;
  const Requester& requester = qp.requester;
  const int32_t ahead = PsnDistance(packet.psn, requester.unacked_psn);
  const uint64_t psn = requester.unacked_psn + static_cast<uint64_t>(ahead);
  if (ahead < 0 || psn >= requester.sent_psn) return;
  const bool ack = packet.op == WireOp::kAck && packet.syndrome == kSyndromeAck;
  if (!AcknowledgeBefore(core, qp, ack ? psn + 1 : psn) || ack) return;
  packet.op == WireOp::kAck ? OnNak(core, qp, packet.syndrome) : OnData(core, qp, packet, psn);
}

void OnQpTimer(Core& core, Qp& qp) {
  Requester& requester = qp.requester;
  if (qp.host->dead()) return;
  if (requester.deadline > core.now) return SetDeadline(core, qp, requester.deadline);
  if (!requester.rnr_waiting) return Retry(core, qp);
  requester.rnr_waiting = false;
  GoBack(core, qp);
}

}  // namespace simverbs::sim
