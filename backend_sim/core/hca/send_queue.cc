// The send queue: what a post accepts, and what the device finds when it fetches the WQE.
#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <optional>
#include <span>
#include <string>

#include "hca/dma.h"
#include "hca/hca.h"

namespace simverbs::sim {
namespace {

// Makes a key wrong whatever else is registered.
constexpr uint32_t kKeySpoiler = 0x8000'0000;

std::byte* InlineSlot(Qp& qp, uint64_t sequence) {
  return qp.inline_bytes.data() + (sequence & qp.sq.mask) * qp.capacity.inline_bytes;
}

int RefuseSend(const Qp& qp, const std::string& why, int error = EINVAL) {
  return Report(qp, error == ENOMEM ? MisuseKind::kOverrun : MisuseKind::kBadCall,
                Format("a send on QP %u ", qp.number) + why, error);
}

bool DeviceHas(const DeviceLimits& limits, Opcode opcode) {
  if (IsAtomic(opcode)) return limits.atomics;
  if (opcode == Opcode::kLocalInvalidate || opcode == Opcode::kSendWithInvalidate)
    return limits.invalidation;
  return true;
}

bool NamesLiveAh(const Qp& qp, const SendRequest& request) {
  if (request.destination == nullptr) return false;
  const Ah* ah = qp.host->core.ahs.Find(static_cast<uint32_t>(request.destination->address));
  return ah != nullptr && ah->host == qp.host;
}

// 0 if the request can be queued, behind `ahead` others that are not queued yet.
int Admit(const Qp& qp, const SendRequest& request, size_t ahead) {
  const Opcode opcode = request.opcode;
  if (!qp.transport->sends) return RefuseSend(qp, "is posted to a QP that only receives");
  if (qp.state < QpState::kReadyToSend)
    return RefuseSend(qp, "is posted in " + std::string(Name(qp.state)) + ", before RTS");
  if (Has(request.flags, SendFlags::kInline)) {
    if (AwaitsData(opcode)) return RefuseSend(qp, "is an inline " + std::string(Name(opcode)));
    if (request.inline_data.size() > qp.capacity.inline_bytes) {
      return RefuseSend(qp, Format("has %zu inline bytes; the QP takes %u",
                                   request.inline_data.size(), qp.capacity.inline_bytes));
    }
  } else if (request.sges.size() > qp.sq.max_sges) {
    return RefuseSend(qp,
                      Format("has %zu SGEs; the QP takes %u", request.sges.size(), qp.sq.max_sges));
  }
  if (qp.sq.size() + ahead >= qp.sq.depth)
    return RefuseSend(qp, Format("meets a full queue of depth %u", qp.sq.depth), ENOMEM);
  if (!IsKnown(opcode)) return RefuseSend(qp, "has an unknown opcode");
  if (!DeviceHas(qp.host->config.limits, opcode))
    return RefuseSend(qp, "is " + std::string(Name(opcode)) + ", which the device lacks",
                      EOPNOTSUPP);
  if (opcode == Opcode::kBindWindow && request.binding == nullptr)
    return RefuseSend(qp, "is a bind with no binding");
  if (!qp.transport->connected && qp.state != QpState::kError && !NamesLiveAh(qp, request))
    return RefuseSend(qp, "names no live address handle");
  return 0;
}

Trigger TriggerOf(Opcode opcode) {
  if (AwaitsData(opcode)) return Trigger::kRead;
  return IsWrite(opcode) ? Trigger::kWrite : Trigger::kSend;
}

void Inject(const Qp& qp, SendWqe& wqe) {
  const Trigger kind = TriggerOf(wqe.opcode);
  wqe.tamper = qp.host->core.injector->OnRequest(qp.host->index, qp.number, kind, wqe.length);
  if (!wqe.tamper) return;
  wqe.length = wqe.tamper->length.value_or(wqe.length);
  if (wqe.tamper->bad_key && kind == Trigger::kSend) {
    wqe.status = CompletionStatus::kLocalProtectionError;
  } else if (wqe.tamper->bad_key) {
    wqe.rkey ^= kKeySpoiler;
  }
  wqe.status = wqe.tamper->status.value_or(wqe.status);
}

// Keeps the request's inline data or its SGEs, and returns the length of its payload.
uint64_t StorePayload(Qp& qp, SendWqe& wqe, const SendRequest& request, bool watch) {
  wqe.sge_count = 0;
  wqe.checksum = 0;
  if (Has(request.flags, SendFlags::kInline)) {
    std::ranges::copy(request.inline_data, InlineSlot(qp, qp.sq.tail));
    return request.inline_data.size();
  }
  if (IsLocal(request.opcode)) return 0;
  // An earlier READ may rightly be about to fill this buffer.
  if (watch && !AwaitsData(request.opcode) && qp.reads_queued == 0)
    wqe.checksum = Checksum(*qp.pd, request.sges);
  return qp.sq.StoreSges(request.sges);
}

void Enqueue(Qp& qp, const SendRequest& request, bool watch) {
  const State& core = qp.host->core;
  SendWqe& wqe = qp.sq[qp.sq.tail];
  wqe.id = request.id;
  wqe.opcode = request.opcode;
  wqe.flags = request.flags;
  wqe.remote_address = request.remote_address;
  wqe.rkey = request.rkey;
  wqe.immediate = request.immediate;
  wqe.compare_or_add = request.compare_or_add;
  wqe.swap = request.swap;
  wqe.remote_srq = request.remote_srq;
  wqe.status = CompletionStatus::kSuccess;
  wqe.started = false;
  if (request.binding != nullptr) wqe.binding = *request.binding;
  if (request.destination != nullptr) wqe.destination = *request.destination;
  wqe.length =
      static_cast<uint32_t>(std::min<uint64_t>(StorePayload(qp, wqe, request, watch), UINT32_MAX));
  wqe.source_length = wqe.length;
  if (core.injector != nullptr && !IsLocal(wqe.opcode)) Inject(qp, wqe);

  wqe.packets = IsLocal(wqe.opcode) ? 0 : PacketsFor(qp, wqe.length);
  wqe.first_psn = qp.posted_psn;
  qp.posted_psn += wqe.packets;
  if (AwaitsData(wqe.opcode)) ++qp.reads_queued;
  core.recorder.Emit<record::Posted>(qp.host->index, qp.number, false, wqe.opcode, wqe.length,
                                     qp.sq.tail, wqe.id);
  ++qp.sq.tail;
}

CompletionStatus ReportBadSge(const Qp& qp, const SendWqe& wqe, const Dma& dma) {
  ReportRefusal(qp, dma,
                std::string(Name(wqe.opcode)) + (AwaitsData(wqe.opcode) ? " into" : " from"));
  return CompletionStatus::kLocalProtectionError;
}

CompletionStatus ReportBadLength(const Qp& qp, const SendWqe& wqe, const std::string& rule) {
  if (!wqe.tamper) {
    Report(qp, MisuseKind::kBadCall,
           std::string(Name(wqe.opcode)) + " of " + Count(wqe.length, "byte") + ": " + rule);
  }
  return CompletionStatus::kLocalLengthError;
}

// Does a local request, and checks any other.
CompletionStatus Start(Qp& qp, uint64_t sequence) {
  const SendWqe& wqe = qp.sq[sequence];
  if (!qp.transport->Allows(wqe.opcode)) {
    Report(qp, MisuseKind::kBadCall,
           Format("a request on %s QP %u is a %s, which that transport lacks", qp.transport->name,
                  qp.number, std::string(Name(wqe.opcode)).c_str()));
    return CompletionStatus::kLocalQpOperationError;
  }
  if (wqe.opcode == Opcode::kBindWindow) return BindWindow(qp, wqe.binding, wqe.rkey);
  if (wqe.opcode == Opcode::kLocalInvalidate) {
    if (InvalidateKey(qp, wqe.rkey, MisuseKind::kBadCall)) return CompletionStatus::kSuccess;
    return CompletionStatus::kLocalQpOperationError;
  }
  if (wqe.status != CompletionStatus::kSuccess) return wqe.status;
  const Access access = AwaitsData(wqe.opcode) ? Access::kLocalWrite : Access::kNone;
  if (const std::optional<Dma> bad = FindBadSge(*qp.pd, qp.sq.SgesOf(sequence), access))
    return ReportBadSge(qp, wqe, *bad);
  if (IsAtomic(wqe.opcode) && wqe.length != sizeof(uint64_t))
    return ReportBadLength(qp, wqe, "an atomic takes exactly 8");
  const uint32_t most = qp.transport->connected ? qp.host->config.max_message_bytes : qp.mtu_bytes;
  if (wqe.length > most) return ReportBadLength(qp, wqe, Format("this QP sends at most %u", most));
  return CompletionStatus::kSuccess;
}

void CheckUnchanged(const Qp& qp, SendWqe& wqe, std::span<const Sge> sges) {
  if (wqe.checksum == Checksum(*qp.pd, sges)) return;
  wqe.checksum = 0;
  Report(qp, MisuseKind::kBufferReuse,
         Format("the buffer of %s %" PRIu64 " on QP %u changed before its completion",
                std::string(Name(wqe.opcode)).c_str(), wqe.id, qp.number));
}

}  // namespace

PostResult Core::PostSend(QpHandle handle, std::span<const SendRequest> requests, PostMode mode) {
  Qp* found = Find(*state_, handle);
  if (found == nullptr) return {0, EINVAL};
  Qp& qp = *found;
  qp.site = state_->caller.site;
  for (size_t i = 0; mode.all_with_room_for && i < requests.size(); ++i) {
    if (const int error = Admit(qp, requests[i], i + *mode.all_with_room_for)) return {0, error};
  }
  if (const int error = Enter(*qp.host, Call::kPostSend)) return {0, error};
  for (size_t i = 0; i < requests.size(); ++i) {
    if (const int error = Admit(qp, requests[i], 0)) return {i, error};
    Enqueue(qp, requests[i], mode.watch_buffers);
    if (qp.state == QpState::kError) {
      FailQp(qp);
    } else if (qp.state == QpState::kSendError) {
      FailSendQueue(qp);
    } else if (mode.ring_doorbell) {
      qp.host->arbiter.RequestTurn(qp);
    }
  }
  return {requests.size(), 0};
}

void Core::RingDoorbell(QpHandle handle) {
  Qp* qp = state_->qps.Find(static_cast<uint32_t>(handle));
  if (qp != nullptr && !qp->sq.empty()) qp->host->arbiter.RequestTurn(*qp);
}

void StartWqe(Qp& qp, uint64_t sequence) {
  SendWqe& wqe = qp.sq[sequence];
  wqe.started = true;
  wqe.status = Start(qp, sequence);
}

bool FetchPayload(Qp& qp, uint64_t sequence, uint32_t offset, std::span<std::byte> out) {
  SendWqe& wqe = qp.sq[sequence];
  const std::span<const Sge> sges = qp.sq.SgesOf(sequence);
  // A resize fault can make the request longer than its payload.
  if (wqe.tamper) std::ranges::fill(out, std::byte{0});
  if (Has(wqe.flags, SendFlags::kInline)) {
    if (offset < wqe.source_length) {
      std::copy_n(InlineSlot(qp, sequence) + offset,
                  std::min<size_t>(out.size(), wqe.source_length - offset), out.data());
    }
  } else if (!Gather(*qp.pd, sges, offset, out)) {
    if (const std::optional<Dma> bad = FindBadSge(*qp.pd, sges, Access::kNone))
      ReportBadSge(qp, wqe, *bad);
    return false;
  }
  if (wqe.checksum != 0 && offset + out.size() == wqe.length) CheckUnchanged(qp, wqe, sges);
  if (wqe.tamper) wqe.tamper->Apply(offset, out);
  return true;
}

}  // namespace simverbs::sim
