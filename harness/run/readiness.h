// Starts the servers, each once those that it depends on are ready, and waits until all of them are
// ready for the program.
#pragma once

#include <string>

#include "run/run_in_progress.h"

namespace simverbs::harness {

// It goes by the command of --ready and those of a cluster file, and otherwise guesses. If such a
// command never succeeds, the result says so; otherwise it is empty. `deadline` is that of the run.
// A second call only waits, as for servers that have been restarted.
std::string StartAndAwaitServers(RunInProgress& run, Time deadline);

}  // namespace simverbs::harness
