// The nodes and NICs that dropped out of a run, and the parts of the load that did not happen.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "simverbs/mesh/table.h"

namespace simverbs::mesh {

// Whether the node's output stops before it has told of all its pairs, or of the load's last step.
bool FellSilent(const Table& table, uint32_t node);

// The NICs that nothing has reached from some step of the load on, though the
// other ends of those flows went on working. Nodes that fell silent are left out.
std::set<Nic> CutOffNics(const Table& table);

// These two leave out what the dropouts explain.

// The NICs that could not start a step with the others.
std::set<Nic> NicsThatMissedSteps(const Table& table);

// A flow of the load that wrote nothing.
struct IdleFlow {
  Nic from{};
  Nic to{};
  double seconds = 0;  // The length of its step.
};
std::vector<IdleFlow> IdleFlows(const Table& table);

}  // namespace simverbs::mesh
