#include "hca/report.h"

#include <string>

#include "state.h"

namespace simverbs::sim {

namespace {

void Blame(const Object& object, MisuseKind kind, const std::string& text, bool note) {
  const State& core = object.host->core;
  const bool in_call = core.caller.site != 0;
  core.recorder.Emit<record::Misused>(object.host->index, kind, text,
                                      in_call ? core.caller.process : object.process,
                                      in_call ? core.caller.site : object.site, note);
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
  Blame(object, kind, text, false);
  return error;
}

[[gnu::cold, gnu::noinline]] int Note(const Object& object, MisuseKind kind,
                                      const std::string& text, int error) {
  Blame(object, kind, text, true);
  return error;
}

[[gnu::cold, gnu::noinline]] void Raise(const Host& host, AsyncSubject subject, AsyncEvent event) {
  host.core.recorder.Emit<record::AsyncEventRaised>(host.index, event);
  host.core.sink.OnAsyncEvent(host.index, subject, event);
}

void RaiseQpEvent(const Qp& qp, AsyncEvent event) {
  if (qp.host->nic.raises_qp_events) Raise(*qp.host, QpHandle{qp.handle}, event);
}

}  // namespace simverbs::sim
