// The nodes that dropped out of a run, and the parts of the load that did not happen.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "losses.h"
#include "simverbs/mesh/table.h"

namespace simverbs::mesh {

// Whether the node's output stops before it has told of all its pairs, or of the load's last step.
bool FellSilent(const Table& table, uint32_t node);

// The NICs that had lost several of their peers when the load was over.
std::set<Nic> CutOffNics(const Table& table);

std::set<Nic> NicsThatMissedSteps(const Table& table);

// The flows of the load that wrote nothing, but for those that a failure or a full link explains.
struct IdleFlows {
  std::vector<Loss> stopped{};
  std::vector<Loss> doubtful{};  // A short step or congestion may explain these.
};
IdleFlows FindIdleFlows(const Table& table);

}  // namespace simverbs::mesh
