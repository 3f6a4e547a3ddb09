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

// The NICs that had lost several of their peers when the load was over.
std::set<Nic> CutOffNics(const Table& table);

std::set<Nic> NicsThatMissedSteps(const Table& table);

// The flows of the load that stood still, but for those that a failure or a full link explains.
struct IdleFlows {
  // Whether the flow ran on the rail of a stopped one, in the same step or the next one either way.
  bool WasNearAnOutage(Nic from, const LoadResult& flow) const {
    return outage_steps.contains({flow.step, from.rail});
  }

  // They got no answer in a whole step.
  std::vector<Loss> stopped{};
  // They wrote nothing, which a short step or congestion may explain.
  std::vector<Loss> doubtful{};
  // They wrote at first, and then never drained.
  std::vector<Loss> stalled{};
  std::set<std::pair<uint32_t, uint32_t>> outage_steps{};  // With their rails.
};
IdleFlows FindIdleFlows(const Table& table);

// The InfiniBand NICs among these may have low rates without being slow receivers.
std::set<Nic> NicsSlowedByOutages(const Table& table, const IdleFlows& idle_flows);

}  // namespace simverbs::mesh
