// UC, as in the specification's section 9.8.2. A message is cut into packets as on RC, and is
// complete once its last has left. The receiver drops what is left of a message when a packet is
// missing or refused, says nothing, and starts again at the next first packet.
#include "hca/hca.h"

namespace simverbs::sim {

[[gnu::noinline]] bool SendNextUc(Qp& qp) {
  if (qp.sq.empty()) return false;
  SendWqe& wqe = qp.sq[qp.sq.head];
  if (!wqe.started) {
    if (qp.state != QpState::kReadyToSend) return false;
    StartWqe(qp, qp.sq.head);
    qp.unreliable_psn = wqe.first_psn;
  }
  if (wqe.status == CompletionStatus::kSuccess && wqe.packets != 0) {
    Packet* packet =
        CutPacket(qp, qp.sq.head, static_cast<uint32_t>(qp.unreliable_psn - wqe.first_psn));
    if (packet == nullptr) {
      wqe.status = CompletionStatus::kLocalProtectionError;
    } else {
      qp.host->arbiter.Send(*packet);
      if (++qp.unreliable_psn != wqe.end_psn()) return true;
    }
  }
  const CompletionStatus status = wqe.status;
  RetireSend(qp, status);
  if (status != CompletionStatus::kSuccess) FailSendQueue(qp);
  return !qp.sq.empty();
}

[[gnu::noinline]] void ReceiveUc(Qp& qp, Packet& packet) {
  NoteFirstPacket(qp);
  InboundMessage& message = qp.inbound;
  const auto abandon_message = [&] {
    message.kind = 0;
    message.offset = 0;
  };
  if (packet.psn != message.expected_psn || packet.Is(kFirst)) abandon_message();
  if (message.kind == 0 && !packet.Is(kFirst)) {
    ++qp.host->counters.discards;
    return;
  }

  Outcome outcome = CheckForm(qp, packet);
  if (outcome.accepted()) outcome = Place(qp, packet);
  if (outcome.accepted()) return;
  ++qp.host->counters.discards;
  if (outcome.syndrome == kRnrNak) ++qp.host->counters.discards_for_no_receive;
  abandon_message();
  // A receive that is itself at fault fails, and a WRITE's bad key is only the sender's loss.
  if (packet.Is(kIsSend) && outcome.receive_status != CompletionStatus::kSuccess) {
    RetireReceive(qp, {.status = outcome.receive_status}, false);
    FailQp(qp);
  }
}

}  // namespace simverbs::sim
