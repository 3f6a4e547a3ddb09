// The stages between the end of the program and the end of the servers, which show whether those
// are still sound. docs/reference/simverbs-run.md lists them, under "After the program".
#pragma once

#include "run/restarter.h"
#include "run/run_in_progress.h"

namespace simverbs::harness {

// Gives the servers a moment to see that the program has gone, and to end. Faults still strike.
void AwaitServers(RunInProgress& run);

// Ends the faults, lets the servers' timers run, probes them, and notes what they still hold.
void ExamineServers(RunInProgress& run, Restarter& restarter);

}  // namespace simverbs::harness
