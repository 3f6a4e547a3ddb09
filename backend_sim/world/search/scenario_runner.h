// Runs a search's trials as calls of a Scenario, on several threads.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "simverbs/search/plan.h"
#include "simverbs/sim/search.h"

namespace simverbs::sim {

class ScenarioRunner final : public search::Runner {
 public:
  // Both must outlive it.
  ScenarioRunner(const Scenario& scenario, const SearchOptions& options)
      : scenario_(scenario), options_(options) {}

  // It must come before the trials of that variant and NIC, since it says when they hang.
  search::Reference RunReference(uint64_t variant, Nic nic);
  search::Judgement RunOne(const search::Trial& trial) const;

  void Run(Purpose purpose, uint64_t count, const Make& make, const Take& take) override;

 private:
  void RunOnThreads(uint64_t count, const Make& make, const Take& take) const;

  const Scenario& scenario_;
  const SearchOptions& options_;
  std::map<std::pair<uint64_t, Nic>, uint64_t> max_steps_;
};

}  // namespace simverbs::sim
