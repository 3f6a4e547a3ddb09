// The life of a queue pair: creation, error, reset and destruction.
#include <algorithm>

#include "backend_sim/core/fabric.h"
#include "backend_sim/core/format.h"
#include "backend_sim/core/transport.h"
#include "backend_sim/core/verbs.h"

namespace simverbs::sim {
namespace {

constexpr QpAttributes kResetAttributes = {
    QpState::kReset, Access::kNone, 0, 1, 0, Path{}, 256, 0, 0, 0, 0, 0, 0, 0, 0, 0};

// Why the device cannot make this queue pair; empty if it can.
std::string WhyNotCreate(const Host& host, const QpSetup& setup) {
  const QpCapacity& wanted = setup.capacity;
  const DeviceLimits& limits = host.config.limits;
  if (setup.send_cq == nullptr || setup.receive_cq == nullptr) return "lacks a CQ";
  if (setup.send_cq->host != &host || setup.receive_cq->host != &host ||
      (setup.srq != nullptr && setup.srq->host != &host))
    return "uses a queue of another device";
  const bool shared = setup.srq != nullptr;
  if (std::max(wanted.send_depth, shared ? 0 : wanted.receive_depth) > limits.max_queue_depth)
    return Format("is deeper than the device's %u requests", limits.max_queue_depth);
  if (std::max(wanted.send_sges, shared ? 0 : wanted.receive_sges) > limits.max_sge)
    return Format("asks for more than the device's %u SGEs", limits.max_sge);
  if (wanted.inline_bytes > host.config.max_inline_bytes)
    return Format("asks for more than the device's %u inline bytes", host.config.max_inline_bytes);
  return "";
}

void StopTransport(Core& core, Qp& qp) {
  core.timeouts.Cancel(qp.timer);
  LeaveLink(qp);
  qp.responder.replies.clear();
  qp.responder.first_reply = 0;
}

}  // namespace

Made<Qp> CreateQp(Core& core, Pd& pd, const QpSetup& setup) {
  Host& host = *pd.host;
  if (const int error = core.Enter(host, Call::kCreateQp)) return {.error = error};
  if (setup.type != QpType::kReliable && setup.type != QpType::kDatagram)
    return {.error = EOPNOTSUPP};
  if (const std::string why = WhyNotCreate(host, setup); !why.empty())
    return {.error = core.Report(host, MisuseKind::kBadCall, "a new QP " + why, EINVAL)};
  const Made<Qp> made = core.Create(core.qps, host, ObjectKind::kQp, host.config.limits.max_qp);
  if (made.object == nullptr) return made;

  Qp& qp = *made.object;
  // A slot's next user gets another number, so that late packets miss it.
  qp.number = (SlotOf(qp.handle) + kFirstQpNumber) | ((GenerationOf(qp.handle) - 1) % 15)
                                                         << kSlotBits;
  qp.pd = &pd;
  qp.srq = setup.srq;
  qp.type = setup.type;
  qp.capacity = setup.capacity;
  if (qp.srq != nullptr) qp.capacity.receive_depth = qp.capacity.receive_sges = 0;
  qp.attributes = kResetAttributes;
  qp.mtu_bytes = host.config.mtu_bytes;
  qp.sends.Allocate(qp.capacity.send_depth, qp.capacity.send_sges);
  qp.inline_bytes.resize(qp.sends.entries.size() * qp.capacity.inline_bytes);
  qp.receives.Allocate(qp.capacity.receive_depth, qp.capacity.receive_sges);
  qp.receive.sges.resize(qp.srq != nullptr ? qp.srq->queue.max_sges : qp.receives.max_sges);
  qp.send_side.cq = setup.send_cq;
  qp.receive_side.cq = setup.receive_cq;
  for (HeldCompletions* side : {&qp.send_side, &qp.receive_side}) {
    ++side->cq->users;
    side->release.Bind<ReleaseHeld>(side);
  }
  qp.timer.Bind<OnQpTimer>(&qp);
  ++pd.users;
  if (qp.srq != nullptr) ++qp.srq->users;
  return made;
}

void DestroyQp(Core& core, Qp& qp) {
  ResetQp(core, qp);
  --qp.send_side.cq->users;
  --qp.receive_side.cq->users;
  --qp.pd->users;
  if (qp.srq != nullptr) --qp.srq->users;
  core.Destroy(core.qps, qp);
}

void SetState(Core& core, Qp& qp, QpState state) {
  if (qp.state == state) return;
  qp.state = state;
  if (core.Wants(Record::kQpState))
    core.Emit({.kind = Record::kQpState, .host = qp.host, .qp = qp.number, .text = Name(state)});
}

[[gnu::cold, gnu::noinline]] void FailQp(Core& core, Qp& qp) {
  const bool entering = qp.state != QpState::kError;
  SetState(core, qp, QpState::kError);
  StopTransport(core, qp);
  while (qp.receive.taken || (qp.srq == nullptr && TakeReceive(core, qp)))
    RetireReceive(core, qp, {.status = CompletionStatus::kFlushed}, false);
  while (!qp.sends.empty()) RetireSend(core, qp, CompletionStatus::kFlushed);
  if (entering && qp.srq != nullptr) core.Raise(*qp.host, &qp, AsyncEvent::kLastWqeReached);
}

void ResetQp(Core& core, Qp& qp) {
  SetState(core, qp, QpState::kReset);
  StopTransport(core, qp);
  for (HeldCompletions* side : {&qp.send_side, &qp.receive_side}) {
    core.timeouts.Cancel(side->release);
    side->entries.clear();
  }
  for (; !qp.sends.empty(); ++qp.sends.head) qp.sends[qp.sends.head].tamper.reset();
  for (; !qp.receives.empty(); ++qp.receives.head) qp.receives[qp.receives.head].tamper.reset();
  qp.receive.taken = false;
  qp.requester = {.next = qp.sends.head};
  qp.responder = {};
  qp.attributes = kResetAttributes;
  qp.route = {};
}

}  // namespace simverbs::sim
