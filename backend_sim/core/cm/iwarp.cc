// What iWARP's connection manager does differently. Its messages here are still InfiniBand's, in
// place of TCP's and MPA's, which no program sees.
//
// A connection is one TCP stream. So the kernel moves the queue pair and the program cannot, and
// the queue pair and the connection end together.
#include <cerrno>

#include "cm/cm.h"

namespace simverbs::sim {

int IwarpStatusOf(uint16_t reject_reason) {
  if (reject_reason == 0) return 0;
  return reject_reason == kRejectNoListener ? -ECONNREFUSED : -ECONNRESET;
}

QpAttributes IwarpStepTo(QpState state) {
  if (state == QpState::kReadyToSend) return {};
  return {.state = state, .access = Access::kRemoteWrite | Access::kRemoteRead};
}

void AdaptToTcp(QpAttributes& step) {
  constexpr uint8_t kRetransmissionTimeout = 16;  // 268 ms, close to the least that TCP has.
  if (step.access) step.access = kRemoteAccess;
  if (step.ack_timeout) step.ack_timeout = kRetransmissionTimeout;
  if (step.retries) step.retries = 7;
}

void CmAgent::OnQpStopped(const Qp& qp) {
  if (!device.nic.iwarp) return;
  CmId* id = manager.ids.Find(qp.cm_id);
  if (id == nullptr || (id->state != CmState::kEstablished && id->state != CmState::kRepSent))
    return;
  StartExchange(*id, CmState::kDreqSent);
}

// As irdma does, in hw/irdma/cm.c.
void ResetRequestsOf(const CmId& listener) {
  listener.agent->manager.ids.ForEach([&](CmId& id) {
    if (id.listener != listener.handle || id.state != CmState::kReqReceived) return;
    if (id.taken)
      Report(listener, MisuseKind::kInUse,
             "a listener is destroyed before its request is accepted, which on iWARP resets that "
             "connection");
    SendReject(id, kRejectByPeer);
  });
}

}  // namespace simverbs::sim
