// The nodes that dropped out of a run, and the parts of the load that did not happen.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "simverbs/mesh/table.h"

namespace simverbs::mesh {

// Whether the node's output stops before it has told of all its pairs, or of the load's last step.
bool FellSilent(const Table& table, uint32_t node);

// The NICs that had lost several of their peers when the load was over.
std::set<Nic> CutOffNics(const Table& table);

std::set<Nic> NicsThatMissedSteps(const Table& table);

// A flow of the load that wrote nothing.
struct IdleFlow {
  Nic from{};
  Nic to{};
  uint32_t step = 0;
  double seconds = 0;        // The length of its step.
  bool was_stopped = false;  // Otherwise a short step or congestion may explain it.
};

// It leaves out those that a failure or a full link explains.
std::vector<IdleFlow> IdleFlows(const Table& table);

}  // namespace simverbs::mesh
