// One run of a scenario under a set of rules, and the judgement of it. Safe on any thread.
#pragma once

#include <cstdint>

#include "simverbs/faults/catalogue.h"
#include "simverbs/search/runner.h"
#include "simverbs/sim/search.h"

namespace simverbs::sim {

// What a run without faults tells about those with.
struct Survey {
  Census census{};
  uint64_t steps = 0;
};

search::Judgement RunTrial(const Scenario& scenario, const search::Trial& trial, uint64_t max_steps,
                           Duration patience, Survey* survey = nullptr);

}  // namespace simverbs::sim
