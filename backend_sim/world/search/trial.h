// One run of a scenario under a set of rules, and the judgement of it. Safe on any thread.
#pragma once

#include <optional>

#include "simverbs/sim/search.h"

namespace simverbs::sim {

struct Trial {
  uint64_t seed = 0;
  uint64_t variant = 0;
  std::vector<Rule> rules{};
  uint64_t max_steps = 0;
};

// The places in a fault-free run where a fault can strike.
struct Census {
  struct Site {
    Rule when{};  // Only the host, trigger and call are set.
    uint64_t count = 0;
  };

  std::vector<std::string> hosts{};
  std::vector<Site> sites{};
  Time end{};
  uint64_t steps = 0;
};

struct Judgement {
  std::string outcome{};
  std::vector<Rule> fired{};
  std::optional<Violation> violation{};
};

// Fills `census`, if there is one, with what happened.
Judgement RunTrial(const Scenario& scenario, const Trial& trial, Duration patience,
                   Census* census = nullptr);

// The violation with the fewest of the trial's rules that still give one of its kind.
Violation Shrink(const Scenario& scenario, const Trial& trial, Duration patience,
                 Violation violation);

}  // namespace simverbs::sim
