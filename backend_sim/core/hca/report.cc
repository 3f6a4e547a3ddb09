#include "hca/report.h"

#include <string>

#include "state.h"

namespace simverbs::sim {

int Report(const Host& host, MisuseKind kind, const std::string& text, int error) {
  const Caller& caller = host.core.caller;
  host.core.recorder.Emit<record::Misused>(host.index, kind, text, caller.process, caller.site);
  return error;
}

int Report(const Object& object, MisuseKind kind, const std::string& text, int error) {
  const Host& host = *object.host;
  if (host.core.caller.site != 0) return Report(host, kind, text, error);
  host.core.recorder.Emit<record::Misused>(host.index, kind, text, object.process, object.site);
  return error;
}

void Raise(const Host& host, AsyncSubject subject, AsyncEvent event) {
  host.core.recorder.Emit<record::AsyncEventRaised>(host.index, event);
  host.core.sink.OnAsyncEvent(host.index, subject, event);
}

}  // namespace simverbs::sim
