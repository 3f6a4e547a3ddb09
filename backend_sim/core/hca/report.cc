#include "hca/report.h"

#include <string>

#include "hca/hca.h"

namespace simverbs::sim {

namespace {

void Blame(const Object& object, MisuseKind kind, const std::string& text,
           record::Severity severity) {
  const State& core = object.host->core;
  const bool in_call = core.caller.site != 0;
  core.recorder.Emit<record::Misused>(object.host->index, kind, text,
                                      in_call ? core.caller.process : object.process,
                                      in_call ? core.caller.site : object.site, severity);
}

// Where the request with the packet `psn` was posted; or else the oldest.
uint64_t SiteOfRequest(const Qp& requester, uint32_t psn) {
  const WorkRing<SendWqe>& queue = requester.sq;
  for (uint64_t sequence = queue.head; sequence != queue.tail; ++sequence) {
    const SendWqe& wqe = queue[sequence];
    if (((psn - wqe.first_psn) & kPsnMask) < wqe.packets) return wqe.site;
  }
  return queue.empty() ? requester.site : queue[queue.head].site;
}

}  // namespace

[[gnu::cold, gnu::noinline]] int Report(const Host& host, MisuseKind kind, const std::string& text,
                                        int error) {
  const Caller& caller = host.core.caller;
  host.core.recorder.Emit<record::Misused>(host.index, kind, text, caller.process, caller.site);
  return error;
}

[[gnu::cold, gnu::noinline]] int Report(const Object& object, MisuseKind kind,
                                        const std::string& text, int error) {
  Blame(object, kind, text, record::Severity::kMisuse);
  return error;
}

[[gnu::cold, gnu::noinline]] int Note(const Object& object, MisuseKind kind,
                                      const std::string& text, int error) {
  Blame(object, kind, text, record::Severity::kNote);
  return error;
}

void ReportAt(const Object& object, uint64_t site, MisuseKind kind, const std::string& text) {
  object.host->core.recorder.Emit<record::Misused>(object.host->index, kind, text, object.process,
                                                   site);
}

[[gnu::cold, gnu::noinline]] void Suspect(const Object& object, MisuseKind kind,
                                          const std::string& text) {
  Blame(object, kind, text, record::Severity::kSuspect);
}

[[gnu::cold, gnu::noinline]] void ReportRequest(const Qp& responder, MisuseKind kind,
                                                const std::string& text) {
  const State& core = responder.host->core;
  const HostIndex peer = responder.header.route.destination;
  const Qp* requester =
      peer != kNoHost ? QpByNumber(*core.hosts[peer], responder.header.destination_qp) : nullptr;
  if (requester == nullptr) return Blame(responder, kind, text, record::Severity::kMisuse);
  core.recorder.Emit<record::Misused>(responder.host->index, kind, text, requester->process,
                                      SiteOfRequest(*requester, responder.inbound.expected_psn),
                                      record::Severity::kMisuse, peer);
}

[[gnu::cold, gnu::noinline]] void Raise(const Host& host, AsyncSubject subject, AsyncEvent event) {
  host.core.recorder.Emit<record::AsyncEventRaised>(host.index, event);
  host.core.sink.OnAsyncEvent(host.index, subject, event);
}

void RaiseQpEvent(const Qp& qp, AsyncEvent event) {
  if (qp.host->nic.raises_qp_events) Raise(*qp.host, QpHandle{qp.handle}, event);
}

}  // namespace simverbs::sim
