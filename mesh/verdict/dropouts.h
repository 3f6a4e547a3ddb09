// The nodes that dropped out of a run, and the parts of the load that did not happen.
#pragma once

#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "losses.h"
#include "simverbs/mesh/table.h"

namespace simverbs::mesh {

// Whether the node's output stops before it has told of all its pairs, or of the load's last step.
bool FellSilent(const Table& table, uint32_t node);

// For how long the node stood still, as any rail saw it; 0 if busy processors explain that.
double SecondsOfStandstill(const Table& table, uint32_t node);

// The NICs that had lost several of their peers when the load was over.
std::set<Nic> CutOffNics(const Table& table);

// The steps of each rail in which it had an outage, and the next ones either way.
class OutageSteps {
 public:
  void Add(uint32_t step, uint32_t rail) {
    steps_.insert({{step - 1, rail}, {step, rail}, {step + 1, rail}});
  }
  bool Has(uint32_t step, uint32_t rail) const { return steps_.contains({step, rail}); }

 private:
  std::set<std::pair<uint32_t, uint32_t>> steps_;
};

// The flows of the load that stood still, but for those that a failure or a full link explains.
struct IdleFlows {
  bool WasNearAnOutage(Nic from, const LoadResult& flow) const {
    return outage_steps.Has(flow.step, from.rail);
  }

  // They got no answer in a whole step.
  std::vector<Loss> stopped{};
  // They wrote nothing, which a short step or congestion may explain.
  std::vector<Loss> doubtful{};
  // They wrote at first, and then never drained.
  std::vector<Loss> stalled{};
  OutageSteps outage_steps{};  // Those of the stopped flows.
};
IdleFlows FindIdleFlows(const Table& table);

}  // namespace simverbs::mesh
