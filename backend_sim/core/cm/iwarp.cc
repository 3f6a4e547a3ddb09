// What iWARP's connection manager does differently. Its messages here are still InfiniBand's, in
// place of TCP's and MPA's, which no program sees.
//
// A connection is one TCP stream. So the kernel moves the queue pair and the program cannot, and
// the queue pair and the connection end together.
#include <cerrno>

#include "cm/cm.h"
#include "hca/hca.h"
#include "hca/report.h"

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

int ModifyIwarpQp(Qp& qp, const QpAttributes& change) {
  const QpState to = change.state.value_or(qp.state);
  if (change.path || (to == QpState::kReadyToSend && qp.state != to)) {
    return Report(qp, MisuseKind::kBadCall,
                  "a QP is connected by hand, but on iWARP only the connection manager can do that",
                  EINVAL);
  }
  if (to == QpState::kReset) ResetQp(qp);
  if (to == QpState::kInit && qp.state == QpState::kReset) SetState(qp, to);
  if (to == QpState::kError || to == QpState::kSendDrained) FailQp(qp);
  return 0;
}

[[gnu::cold, gnu::noinline]] void OnClientReady(Qp& qp) {
  qp.awaits_client = false;
  qp.host->arbiter.RequestTurn(qp);
}

void CloseStreamOf(const Qp& qp) {
  CmId* id = qp.host->core.cm_ids.Find(qp.cm_id);
  if (id == nullptr || (id->state != CmState::kEstablished && id->state != CmState::kRepSent))
    return;
  StartExchange(*id, CmState::kDreqSent);
}

// As irdma does, in hw/irdma/cm.c.
void ResetRequestsOf(const CmId& listener) {
  listener.host->core.cm_ids.ForEach([&](CmId& id) {
    if (id.listener != listener.handle || id.state != CmState::kReqReceived) return;
    if (id.taken)
      Report(listener, MisuseKind::kInUse,
             "a listener is destroyed before its request is accepted, which on iWARP resets that "
             "connection");
    SendReject(id, kRejectByPeer);
  });
}

}  // namespace simverbs::sim
