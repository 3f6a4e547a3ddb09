// The send queue: what a post accepts, and what the device finds when it fetches the request.
#include <bit>

#include "backend_sim/core/dma.h"
#include "backend_sim/core/fabric.h"
#include "backend_sim/core/format.h"
#include "backend_sim/core/transport.h"
#include "backend_sim/core/verbs.h"

namespace simverbs::sim {
namespace {

std::byte* InlineSlot(Qp& qp, uint64_t sequence) {
  return qp.inline_bytes.data() + (sequence & qp.sends.mask) * qp.capacity.inline_bytes;
}

[[gnu::cold, gnu::noinline]] int RefuseSend(const Core& core, const Qp& qp, const std::string& why,
                                            int error = EINVAL) {
  return core.Report(*qp.host, error == ENOMEM ? MisuseKind::kOverrun : MisuseKind::kBadCall,
                     Format("a send on QP %u ", qp.number) + why, error);
}

// The checks that only the rarer requests need.
[[gnu::noinline]] int AdmitSpecial(const Core& core, const Qp& qp, const SendRequest& request) {
  const Opcode op = request.opcode;
  const DeviceLimits& limits = qp.host->config.limits;
  if (op > Opcode::kSendWithInvalidate) return RefuseSend(core, qp, "has an unknown opcode");
  if ((IsAtomic(op) && !limits.atomics) ||
      ((op == Opcode::kLocalInvalidate || op == Opcode::kSendWithInvalidate) &&
       !limits.invalidation)) {
    return RefuseSend(core, qp, "is " + std::string(Name(op)) + ", which the device lacks",
                      EOPNOTSUPP);
  }
  if (op == Opcode::kBindWindow && request.binding == nullptr)
    return RefuseSend(core, qp, "is a bind with no binding");
  if (qp.type == QpType::kDatagram && qp.state != QpState::kError) {
    const Address* address =
        request.destination != nullptr
            ? core.addresses.Find(static_cast<Handle>(request.destination->address))
            : nullptr;
    if (address == nullptr || address->host != qp.host)
      return RefuseSend(core, qp, "names no live address handle");
  }
  return 0;
}

// Says which of Admit's conditions does not hold.
[[gnu::cold, gnu::noinline]] int ExplainRefusal(const Core& core, const Qp& qp,
                                                const SendRequest& request) {
  const bool is_inline = Has(request.flags, SendFlags::kInline);
  if (qp.state < QpState::kReadyToSend)
    return RefuseSend(core, qp, "is posted in " + std::string(Name(qp.state)) + ", before RTS");
  if (is_inline && AwaitsData(request.opcode))
    return RefuseSend(core, qp, "is an inline " + std::string(Name(request.opcode)));
  if (is_inline && request.inline_data.size() > qp.capacity.inline_bytes)
    return RefuseSend(core, qp,
                      Format("has %zu inline bytes; the QP takes %u", request.inline_data.size(),
                             qp.capacity.inline_bytes));
  if (!is_inline && request.sges.size() > qp.sends.max_sges)
    return RefuseSend(
        core, qp, Format("has %zu SGEs; the QP takes %u", request.sges.size(), qp.sends.max_sges));
  return RefuseSend(core, qp, Format("meets a full queue of depth %u", qp.sends.depth), ENOMEM);
}

// `ahead` requests are to be queued before this one.
int Admit(const Core& core, const Qp& qp, const SendRequest& request, size_t ahead = 0) {
  const bool fits =
      Has(request.flags, SendFlags::kInline)
          ? !AwaitsData(request.opcode) && request.inline_data.size() <= qp.capacity.inline_bytes
          : request.sges.size() <= qp.sends.max_sges;
  if (qp.state < QpState::kReadyToSend || !fits || qp.sends.size() + ahead >= qp.sends.depth)
    return ExplainRefusal(core, qp, request);
  return request.opcode > Opcode::kRead || qp.type == QpType::kDatagram
             ? AdmitSpecial(core, qp, request)
             : 0;
}

// Never 0. It looks at memory without being a DMA, so observers do not see it.
[[gnu::noinline]] uint64_t Checksum(const Core& core, const Pd& pd, std::span<const Sge> sges) {
  uint64_t sum = 0;
  for (const Sge& sge : sges) {
    const std::byte* memory =
        Translate(core, {&pd, 0, sge.lkey, Access::kNone, sge.address, sge.length});
    for (uint64_t done = 0; memory != nullptr && done < sge.length;) {
      std::array<uint64_t, 512> words;
      const size_t bytes = std::min<size_t>(sizeof words, sge.length - done);
      words[(bytes - 1) / 8] = 0;
      if (core.guarded_copy == nullptr) {
        std::memcpy(words.data(), memory + done, bytes);
      } else if (!core.guarded_copy(words.data(), memory + done, bytes)) {
        break;
      }
      for (size_t i = 0; i * 8 < bytes; ++i)
        sum = std::rotl(sum ^ words[i], 23) * 0x9e3779b97f4a7c15;
      done += bytes;
    }
  }
  return sum == 0 ? 1 : sum;
}

[[gnu::cold, gnu::noinline]] void Inject(Core& core, Qp& qp, SendEntry& entry) {
  if (IsLocal(entry.opcode)) return;
  const Trigger kind = AwaitsData(entry.opcode) ? Trigger::kRead
                       : IsWrite(entry.opcode)  ? Trigger::kWrite
                                                : Trigger::kSend;
  entry.tamper = core.injector->OnRequest(*qp.host, &qp, kind, entry.length);
  if (!entry.tamper) return;
  entry.length = entry.tamper->length.value_or(entry.length);
  if (entry.tamper->bad_key && kind != Trigger::kSend) entry.rkey = Spoil(entry.rkey);
  if (entry.tamper->bad_key && kind == Trigger::kSend)
    entry.status = CompletionStatus::kLocalProtectionError;
  entry.status = entry.tamper->status.value_or(entry.status);
}

void Enqueue(Core& core, Qp& qp, const SendRequest& request) {
  const uint64_t sequence = qp.sends.tail;
  SendEntry& entry = qp.sends[sequence];
  entry.id = request.id;
  entry.opcode = request.opcode;
  entry.flags = request.flags;
  entry.remote_address = request.remote_address;
  entry.rkey = request.rkey;
  entry.immediate = request.immediate;
  entry.compare_or_add = request.compare_or_add;
  entry.swap = request.swap;
  entry.status = CompletionStatus::kSuccess;
  entry.started = false;
  entry.checksum = 0;
  if (request.binding != nullptr) entry.binding = *request.binding;
  if (request.destination != nullptr) entry.destination = *request.destination;

  uint64_t length = 0;
  entry.sge_count = 0;
  if (Has(request.flags, SendFlags::kInline)) {
    length = request.inline_data.size();
    CopyBytes(InlineSlot(qp, sequence), request.inline_data.data(), length);
  } else if (!IsLocal(request.opcode)) {
    entry.sge_count = static_cast<uint32_t>(request.sges.size());
    Sge* stored = qp.sends.SgesOf(sequence).data();
    for (const Sge& sge : request.sges) length += (*stored++ = sge).length;
    // An earlier READ may rightly be about to fill this buffer.
    if (core.watch_buffers && !AwaitsData(entry.opcode) && qp.requester.reads_queued == 0)
      entry.checksum = Checksum(core, *qp.pd, request.sges);
  }
  entry.source_length = entry.length =
      static_cast<uint32_t>(std::min<uint64_t>(length, UINT32_MAX));
  if (core.injector != nullptr) Inject(core, qp, entry);

  entry.packets = IsLocal(entry.opcode) ? 0 : PacketsFor(qp, entry.length);
  entry.first_psn = qp.requester.posted_psn;
  qp.requester.posted_psn += entry.packets;
  if (AwaitsData(entry.opcode)) ++qp.requester.reads_queued;
  ++qp.sends.tail;
  if (core.Wants(Record::kPosted))
    core.Emit({.kind = Record::kPosted,
               .host = qp.host,
               .qp = qp.number,
               .opcode = entry.opcode,
               .length = entry.length,
               .sequence = sequence,
               .id = entry.id});
}

[[gnu::cold, gnu::noinline]] CompletionStatus ReportBadSge(const Core& core, const SendEntry& entry,
                                                           const Dma& dma) {
  ReportRefusal(core, dma,
                std::string(Name(entry.opcode)) + (AwaitsData(entry.opcode) ? " into" : " from"));
  return CompletionStatus::kLocalProtectionError;
}

[[gnu::cold, gnu::noinline]] CompletionStatus ReportBadLength(const Core& core, const Qp& qp,
                                                              const SendEntry& entry,
                                                              const std::string& rule) {
  if (!entry.tamper)
    core.Report(
        *qp.host, MisuseKind::kBadCall,
        std::string(Name(entry.opcode)) + " of " + Count(entry.length, "byte") + ": " + rule);
  return CompletionStatus::kLocalLengthError;
}

[[gnu::noinline]] void CheckUnchanged(const Core& core, const Qp& qp, SendEntry& entry,
                                      std::span<const Sge> sges) {
  if (entry.checksum == Checksum(core, *qp.pd, sges)) return;
  entry.checksum = 0;
  core.Report(*qp.host, MisuseKind::kBufferReuse,
              Format("the buffer of %s %" PRIu64 " on QP %u changed before its completion",
                     std::string(Name(entry.opcode)).c_str(), entry.id, qp.number));
}

}  // namespace

[[gnu::flatten]] PostResult PostSend(Core& core, Qp& qp, std::span<const SendRequest> requests) {
  if (const int error = core.Enter(*qp.host, Call::kPostSend)) return {0, error};
  for (size_t i = 0; i < requests.size(); ++i) {
    if (const int error = Admit(core, qp, requests[i])) return {i, error};
    Enqueue(core, qp, requests[i]);
    qp.state == QpState::kError ? FailQp(core, qp) : RequestLink(core, qp);
  }
  return {requests.size(), 0};
}

int PostAllOrNone(Core& core, Qp& qp, std::span<const SendRequest> requests) {
  for (size_t i = 0; i < requests.size(); ++i) {
    if (const int error = Admit(core, qp, requests[i], i)) return error;
  }
  return PostSend(core, qp, requests).error;
}

CompletionStatus CheckRequest(Core& core, Qp& qp, uint64_t sequence) {
  const SendEntry& entry = qp.sends[sequence];
  if (entry.status != CompletionStatus::kSuccess) return entry.status;
  const Access access = AwaitsData(entry.opcode) ? Access::kLocalWrite : Access::kNone;
  if (const auto bad = FindBadSge(core, *qp.pd, qp.sends.SgesOf(sequence), access))
    return ReportBadSge(core, entry, *bad);
  if (IsAtomic(entry.opcode) && entry.length != 8)
    return ReportBadLength(core, qp, entry, "an atomic takes exactly 8");
  const uint32_t most =
      qp.type == QpType::kDatagram ? qp.mtu_bytes : qp.host->config.max_message_bytes;
  if (entry.length > most)
    return ReportBadLength(core, qp, entry, Format("this QP sends at most %u", most));
  return CompletionStatus::kSuccess;
}

bool FetchPayload(Core& core, Qp& qp, uint64_t sequence, uint32_t offset,
                  std::span<std::byte> out) {
  SendEntry& entry = qp.sends[sequence];
  const std::span<const Sge> sges = qp.sends.SgesOf(sequence);
  if (entry.tamper) std::fill(out.begin(), out.end(), std::byte{0});
  if (Has(entry.flags, SendFlags::kInline)) {
    if (offset < entry.source_length)
      CopyBytes(out.data(), InlineSlot(qp, sequence) + offset,
                std::min<size_t>(out.size(), entry.source_length - offset));
  } else if (!Transfer<Direction::kGather>(core, *qp.pd, sges, offset, out)) {
    if (const auto bad = FindBadSge(core, *qp.pd, sges, Access::kNone))
      ReportBadSge(core, entry, *bad);
    return false;
  }
  if (entry.checksum != 0 && offset + out.size() == entry.length)
    CheckUnchanged(core, qp, entry, sges);
  if (entry.tamper) entry.tamper->Apply(offset, out);
  return true;
}

}  // namespace simverbs::sim
