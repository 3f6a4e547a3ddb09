// Posted receives, on a queue pair or shared, and how a message fills one.
#include "backend_sim/core/dma.h"
#include "backend_sim/core/format.h"
#include "backend_sim/core/transport.h"
#include "backend_sim/core/verbs.h"

namespace simverbs::sim {
namespace {

[[gnu::cold, gnu::noinline]] int RefuseReceive(const Core& core, const Host& host,
                                               const WorkRing<ReceiveEntry>& queue, size_t sges) {
  if (sges > queue.max_sges)
    return core.Report(host, MisuseKind::kBadCall,
                       Format("a receive has %zu SGEs; its queue takes %u", sges, queue.max_sges),
                       EINVAL);
  return core.Report(host, MisuseKind::kOverrun,
                     Format("a receive is posted to a full queue of depth %u", queue.depth),
                     ENOMEM);
}

int Enqueue(Core& core, Host& host, Qp* qp, WorkRing<ReceiveEntry>& queue,
            const ReceiveRequest& request) {
  const uint64_t occupied = queue.size() + (qp != nullptr && qp->receive.taken ? 1 : 0);
  if (request.sges.size() > queue.max_sges || occupied >= queue.depth)
    return RefuseReceive(core, host, queue, request.sges.size());
  ReceiveEntry& entry = queue[queue.tail];
  entry.id = request.id;
  entry.sge_count = static_cast<uint32_t>(request.sges.size());
  uint64_t length = 0;
  Sge* stored = queue.SgesOf(queue.tail).data();
  for (const Sge& sge : request.sges) length += (*stored++ = sge).length;
  entry.length = static_cast<uint32_t>(std::min<uint64_t>(length, UINT32_MAX));
  if (core.injector != nullptr) {
    entry.tamper = core.injector->OnRequest(host, qp, Trigger::kRecv, entry.length);
    if (entry.tamper)
      entry.length = std::min(entry.length, entry.tamper->length.value_or(UINT32_MAX));
  }
  if (core.Wants(Record::kPosted))
    core.Emit({.kind = Record::kPosted,
               .host = &host,
               .qp = qp != nullptr ? qp->number : 0,
               .receive = true,
               .length = entry.length,
               .sequence = queue.tail,
               .id = entry.id});
  ++queue.tail;
  return 0;
}

[[gnu::cold, gnu::noinline]] CompletionStatus ReportShortReceive(const Core& core, const Qp& qp,
                                                                 uint64_t needed) {
  const ReceiveEntry& entry = qp.receive.entry;
  if (!entry.tamper) {
    core.Report(*qp.host, MisuseKind::kOverrun,
                qp.type == QpType::kDatagram
                    ? Format("a UD receive of %u bytes has no room for the 40-byte GRH and a "
                             "payload of %" PRIu64,
                             entry.length, needed - kGrhBytes)
                    : Format("a SEND of at least %" PRIu64 " bytes meets a receive of %u on QP %u",
                             needed, entry.length, qp.number));
  }
  return CompletionStatus::kLocalLengthError;
}

}  // namespace

Made<Srq> CreateSrq(Core& core, Pd& pd, uint32_t depth, uint32_t sges) {
  Host& host = *pd.host;
  if (const int error = core.Enter(host, Call::kCreateSrq)) return {.error = error};
  const DeviceLimits& limits = host.config.limits;
  if (limits.max_srq == 0) return {.error = EOPNOTSUPP};
  if (depth == 0 || depth > limits.max_queue_depth || sges > limits.max_sge) {
    return {
        .error = core.Report(
            host, MisuseKind::kBadCall,
            Format("a shared receive queue of depth %u with %u SGEs is outside the device's limits",
                   depth, sges),
            EINVAL)};
  }
  const Made<Srq> made = core.Create(core.srqs, host, ObjectKind::kSrq, limits.max_srq);
  if (Srq* srq = made.object) {
    srq->pd = &pd;
    ++pd.users;
    srq->queue.Allocate(depth, std::max(sges, 1U));
  }
  return made;
}

int ArmSrq(Core& core, Srq& srq, uint32_t limit) {
  if (limit > srq.queue.depth)
    return core.Report(*srq.host, MisuseKind::kBadCall,
                       Format("a limit of %u is above the shared receive queue's depth of %u",
                              limit, srq.queue.depth),
                       EINVAL);
  srq.limit = limit;
  return 0;
}

int ResizeSrq(Core& core, Srq& srq, uint32_t depth) {
  WorkRing<ReceiveEntry>& old = srq.queue;
  if (depth == 0 || depth < old.size() || depth > srq.host->config.limits.max_queue_depth) {
    return core.Report(
        *srq.host, MisuseKind::kBadCall,
        Format("a shared receive queue that holds %" PRIu64 " is resized to %u", old.size(), depth),
        EINVAL);
  }
  WorkRing<ReceiveEntry> fresh;
  fresh.Allocate(depth, old.max_sges);
  for (fresh.head = fresh.tail = old.head; fresh.tail != old.tail; ++fresh.tail) {
    const std::span<Sge> sges = old.SgesOf(fresh.tail);
    fresh[fresh.tail] = std::move(old[fresh.tail]);
    std::copy(sges.begin(), sges.end(), fresh.SgesOf(fresh.tail).begin());
  }
  old = std::move(fresh);
  return 0;
}

int DestroySrq(Core& core, Srq& srq) {
  if (srq.users != 0)
    return core.Report(
        *srq.host, MisuseKind::kInUse,
        "shared receive queue destroyed with " + Count(srq.users, "QP") + " still on it", EBUSY);
  --srq.pd->users;
  core.Destroy(core.srqs, srq);
  return 0;
}

PostResult PostReceive(Core& core, Srq& srq, std::span<const ReceiveRequest> requests) {
  PostResult result{.error = core.Enter(*srq.host, Call::kPostSrqRecv)};
  while (result.ok() && result.posted < requests.size()) {
    result.error = Enqueue(core, *srq.host, nullptr, srq.queue, requests[result.posted]);
    if (result.ok()) ++result.posted;
  }
  return result;
}

[[gnu::flatten]] PostResult PostReceive(Core& core, Qp& qp,
                                        std::span<const ReceiveRequest> requests) {
  if (const int error = core.Enter(*qp.host, Call::kPostRecv)) return {0, error};
  if (qp.state == QpState::kReset || qp.srq != nullptr) {
    return {0,
            core.Report(*qp.host, MisuseKind::kBadCall,
                        Format("a receive is posted to QP %u, which %s", qp.number,
                               qp.srq != nullptr ? "uses a shared receive queue" : "is in RESET"),
                        EINVAL)};
  }
  for (size_t i = 0; i < requests.size(); ++i) {
    if (const int error = Enqueue(core, *qp.host, &qp, qp.receives, requests[i])) return {i, error};
    if (qp.state == QpState::kError) FailQp(core, qp);
  }
  return {requests.size(), 0};
}

bool TakeReceive(Core& core, Qp& qp) {
  WorkRing<ReceiveEntry>& queue = qp.srq != nullptr ? qp.srq->queue : qp.receives;
  if (queue.empty()) return false;
  ActiveReceive& active = qp.receive;
  active.taken = true;
  active.sequence = queue.head++;
  Sge* copy = active.sges.data();
  for (const Sge& sge : queue.SgesOf(active.sequence)) *copy++ = sge;
  active.entry = std::move(queue[active.sequence]);
  if (qp.srq != nullptr && queue.size() < qp.srq->limit) {
    qp.srq->limit = 0;
    core.Raise(*qp.host, qp.srq, AsyncEvent::kSrqLimitReached);
  }
  return true;
}

CompletionStatus FillReceive(Core& core, Qp& qp, uint32_t offset, std::span<std::byte> data) {
  const ReceiveEntry& entry = qp.receive.entry;
  if (const Tamper* tamper = entry.tamper.get()) {
    if (tamper->status) return *tamper->status;
    if (tamper->bad_key) return CompletionStatus::kLocalProtectionError;
    tamper->Apply(offset, data);
  }
  if (offset + data.size() > entry.length)
    return ReportShortReceive(core, qp, offset + data.size());
  const Pd& pd = qp.srq != nullptr ? *qp.srq->pd : *qp.pd;
  const std::span<const Sge> sges(qp.receive.sges.data(), entry.sge_count);
  if (Transfer<Direction::kScatter>(core, pd, sges, offset, data))
    return CompletionStatus::kSuccess;
  if (const auto bad = FindBadSge(core, pd, sges, Access::kLocalWrite))
    ReportRefusal(core, *bad, "RECV into");
  return CompletionStatus::kLocalProtectionError;
}

}  // namespace simverbs::sim
