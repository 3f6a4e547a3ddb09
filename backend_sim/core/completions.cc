// Completion queues, and how finished requests reach them.
#include <algorithm>
#include <cstring>

#include "backend_sim/core/format.h"
#include "backend_sim/core/transport.h"
#include "backend_sim/core/verbs.h"

namespace simverbs::sim {
namespace {

constexpr CompletionOpcode kCompletionOpcodes[] = {
    CompletionOpcode::kWrite,      CompletionOpcode::kWrite,
    CompletionOpcode::kSend,       CompletionOpcode::kSend,
    CompletionOpcode::kRead,       CompletionOpcode::kCompareSwap,
    CompletionOpcode::kFetchAdd,   CompletionOpcode::kLocalInvalidate,
    CompletionOpcode::kBindWindow, CompletionOpcode::kSend};

bool Uses(const Qp& qp, const Cq& cq) {
  return qp.send_side.cq == &cq || qp.receive_side.cq == &cq;
}

// Runs as an event of its own, because an overrun is found in the middle of a QP's work.
void FailUsers(Core& core, Cq& cq) {
  core.qps.ForEach([&](Qp& qp) {
    if (!Uses(qp, cq) || qp.state == QpState::kError || qp.state == QpState::kReset) return;
    core.Raise(*qp.host, &qp, AsyncEvent::kQpFatal);
    FailQp(core, qp);
  });
}

[[gnu::cold, gnu::noinline]] void ReportOverrun(Core& core, Cq& cq) {
  core.Report(*cq.host, MisuseKind::kOverrun,
              Format("a CQ of %zu entries overran", cq.ring.size()));
  Overrun(core, cq);
}

void Push(Core& core, Cq& cq, const Completion& completion, bool solicited) {
  if (cq.overrun) return;
  const size_t size = cq.entries;
  if (cq.count == size) return ReportOverrun(core, cq);
  const size_t at = size_t{cq.head} + cq.count++;
  // An assignment leaves the padding out, and is slower for it.
  std::memcpy(&cq.ring[at < size ? at : at - size], &completion, sizeof completion);
  if (cq.armed == Cq::Armed::kAny ||
      (cq.armed == Cq::Armed::kSolicited && (solicited || !completion.ok()))) {
    cq.armed = Cq::Armed::kNo;
    core.sink.OnNotification(cq);
  }
  NoteActivity(core, *cq.host);
}

// Fills the fields that hardware leaves undefined, so that code which reads them fails here too.
[[gnu::cold, gnu::noinline]] Completion Failed(uint64_t id, CompletionStatus status,
                                               uint32_t qp_num) {
  return {.id = id,
          .status = status,
          .opcode = static_cast<CompletionOpcode>(0x5a),
          .vendor_error = 0x80 + static_cast<uint32_t>(status),
          .length = 0x5a5a5a5a,
          .immediate = 0x5a5a5a5a,
          .invalidated_rkey = 0x5a5a5a5a,
          .qp_num = qp_num,
          .source_qp = 0x5a5a5a};
}

[[gnu::cold, gnu::noinline]] void EndTamper(Core& core, HeldCompletions& side,
                                            std::unique_ptr<Tamper>& tamper) {
  const Time until = core.now + tamper->hold;
  if (until > core.now && (!side.release.pending() || until > side.release.when))
    core.Schedule(side.release, until);
  tamper.reset();
}

void Complete(Core& core, HeldCompletions& side, const Completion& completion, bool solicited) {
  if (side.release.pending()) {
    side.entries.push_back({completion, solicited});
  } else {
    Push(core, *side.cq, completion, solicited);
  }
}

[[gnu::cold, gnu::noinline]] int RefuseArming(const Core& core, const Cq& cq) {
  return core.Report(*cq.host, MisuseKind::kBadCall, "a CQ that has no completion channel is armed",
                     EINVAL);
}

int CheckEntries(const Core& core, const Host& host, uint32_t entries) {
  if (entries >= 1 && entries <= host.config.limits.max_cq_entries) return 0;
  return core.Report(host, MisuseKind::kBadCall,
                     Format("a CQ of %u entries is outside the device's 1 to %u", entries,
                            host.config.limits.max_cq_entries),
                     EINVAL);
}

}  // namespace

Made<Cq> CreateCq(Core& core, Host& host, uint32_t entries, bool has_channel) {
  if (const int error = core.Enter(host, Call::kCreateCq)) return {.error = error};
  if (const int error = CheckEntries(core, host, entries)) return {.error = error};
  const Made<Cq> made = core.Create(core.cqs, host, ObjectKind::kCq, host.config.limits.max_cq);
  if (Cq* cq = made.object) {
    cq->ring.resize(cq->entries = entries);
    cq->has_channel = has_channel;
    cq->fail_users.Bind<FailUsers>(cq);
  }
  return made;
}

int ResizeCq(Core& core, Cq& cq, uint32_t entries) {
  if (const int error = CheckEntries(core, *cq.host, entries)) return error;
  if (entries < cq.count)
    return core.Report(*cq.host, MisuseKind::kBadCall,
                       Format("a CQ that holds %u completions is resized to %u", cq.count, entries),
                       EINVAL);
  std::rotate(cq.ring.begin(), cq.ring.begin() + cq.head, cq.ring.end());
  cq.head = 0;
  cq.ring.resize(cq.entries = entries);
  return 0;
}

int DestroyCq(Core& core, Cq& cq) {
  if (cq.users != 0) {
    uint32_t user = 0;
    core.qps.ForEach([&](const Qp& qp) { user = user == 0 && Uses(qp, cq) ? qp.number : user; });
    return core.Report(*cq.host, MisuseKind::kInUse,
                       Format("CQ destroyed while QP %u uses it", user), EBUSY);
  }
  core.timeouts.Cancel(cq.fail_users);
  core.Destroy(core.cqs, cq);
  return 0;
}

int ArmCq(Core& core, Cq& cq, bool solicited_only) {
  if (const int error = core.Enter(*cq.host, Call::kReqNotifyCq)) return error;
  if (!cq.has_channel) return RefuseArming(core, cq);
  cq.armed = std::max(cq.armed, solicited_only ? Cq::Armed::kSolicited : Cq::Armed::kAny);
  return 0;
}

void Overrun(Core& core, Cq& cq) {
  if (cq.overrun) return;
  cq.overrun = true;
  core.Raise(*cq.host, &cq, AsyncEvent::kCqError);
  core.Schedule(cq.fail_users, core.now);
}

void ReleaseHeld(Core& core, HeldCompletions& held) {
  core.timeouts.Cancel(held.release);
  for (const HeldCompletions::Entry& entry : held.entries)
    Push(core, *held.cq, entry.completion, entry.solicited);
  held.entries.clear();
}

void RetireSend(Core& core, Qp& qp, CompletionStatus status) {
  const uint64_t sequence = qp.sends.head++;
  SendEntry& entry = qp.sends[sequence];
  if (AwaitsData(entry.opcode)) --qp.requester.reads_queued;
  if (entry.tamper) EndTamper(core, qp.send_side, entry.tamper);
  const bool ok = status == CompletionStatus::kSuccess;
  const bool silent = ok && !Has(entry.flags, SendFlags::kSignaled);
  if (silent && !core.Wants(Record::kRetired)) return;
  const Completion completion =
      ok ? Completion{.id = entry.id,
                      .opcode = kCompletionOpcodes[static_cast<size_t>(entry.opcode)],
                      .length = entry.length,
                      .qp_num = qp.number}
         : Failed(entry.id, status, qp.number);
  if (core.Wants(Record::kRetired))
    core.Emit({.kind = Record::kRetired,
               .host = qp.host,
               .qp = qp.number,
               .silent = silent,
               .opcode = entry.opcode,
               .sequence = sequence,
               .completion = &completion});
  if (!silent) Complete(core, qp.send_side, completion, false);
}

void RetireReceive(Core& core, Qp& qp, Completion completion, bool solicited) {
  ReceiveEntry& entry = qp.receive.entry;
  qp.receive.taken = false;
  completion.id = entry.id;
  completion.qp_num = qp.number;
  if (!completion.ok()) completion = Failed(entry.id, completion.status, qp.number);
  if (entry.tamper) EndTamper(core, qp.receive_side, entry.tamper);
  if (core.Wants(Record::kRetired))
    core.Emit({.kind = Record::kRetired,
               .host = qp.host,
               .qp = qp.srq != nullptr ? 0 : qp.number,
               .receive = true,
               .sequence = qp.receive.sequence,
               .completion = &completion});
  Complete(core, qp.receive_side, completion, solicited);
}

}  // namespace simverbs::sim
