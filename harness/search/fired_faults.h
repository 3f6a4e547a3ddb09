// What the faults of a scenario did in its run.
#pragma once

#include <vector>

#include "search/norm.h"

namespace simverbs::harness {

// Notes the rules that fired and the preemptions that were made, and what a baseline calls them.
void NoteFaults(const search::Trial& trial, const RunResult& result, const Norm* norm,
                search::Judgement& judgement);

// Whether a server was started again after an outage, and then exited because a call had failed.
bool HasRefusedToRestart(const std::vector<sim::Rule>& fired, const RunResult& result);

// Whether the faults were still at work when we, or the test's own watchdog, gave up on the run.
bool WasKeptWaiting(const Request& request, const search::Trial& trial,
                    const std::vector<sim::Rule>& fired, const RunResult& result);

}  // namespace simverbs::harness
