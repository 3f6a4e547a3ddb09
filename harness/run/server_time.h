// Lets time pass for the servers after the program, and notes how those that end meanwhile did.
#pragma once

#include <functional>

#include "run/run_in_progress.h"

namespace simverbs::harness {

// A server that fails within `grace` fails the run.
void AwaitEndOfServers(RunInProgress& run, Duration grace);

// Its end then fails the run only if it was a crash.
void NoteLateEnd(RunInProgress& run, Child& server);

// Calls `pass_time`. A server that was up before that, and ends meanwhile, is late.
void WhileServersMayEnd(RunInProgress& run, const std::function<void()>& pass_time);

// As RunOn within WhileServersMayEnd, until no server is up.
bool RunServersOn(RunInProgress& run, Duration time, uint64_t most_turns);

}  // namespace simverbs::harness
