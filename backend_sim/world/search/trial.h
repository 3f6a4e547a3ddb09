// One run of a scenario under a set of rules, and the judgement of it. Safe on any thread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "simverbs/faults/catalogue.h"
#include "simverbs/sim/search.h"

namespace simverbs::sim {

struct Trial {
  uint64_t seed = 0;
  uint64_t variant = 0;
  Nic nic = Nic::kGeneric;
  std::vector<Rule> rules{};
  uint64_t max_steps = 0;
};

struct Judgement {
  std::string outcome{};
  std::vector<Rule> fired{};
  uint64_t steps = 0;
  std::optional<Violation> violation{};
  std::string cause{};  // Of the violation.
};

// Fills `census`, if there is one, with what happened.
Judgement RunTrial(const Scenario& scenario, const Trial& trial, Duration patience,
                   Census* census = nullptr);

// The trial's violation, with the fewest of its rules that still give one of that cause.
Violation Shrink(const Scenario& scenario, const Trial& trial, Duration patience,
                 const Judgement& judgement);

}  // namespace simverbs::sim
