// How a device tells of mistakes and of events.
#pragma once

#include <string>

#include "hca/objects.h"
#include "simverbs/core/hooks.h"
#include "simverbs/text/format.h"

namespace simverbs::sim {

// Each reports a misuse, and returns `error` for the caller to fail with. Outside a call, the blame
// goes to the last call that made or used the object.
int Report(const Host& host, MisuseKind kind, const std::string& text, int error = 0);
int Report(const Object& object, MisuseKind kind, const std::string& text, int error = 0);
// The same for what a correct program may also do, such as probing a limit.
int Note(const Object& object, MisuseKind kind, const std::string& text, int error = 0);

void Raise(const Host& host, AsyncSubject subject, AsyncEvent event);
// For the events of a queue pair that not every adapter has.
void RaiseQpEvent(const Qp& qp, AsyncEvent event);

}  // namespace simverbs::sim
