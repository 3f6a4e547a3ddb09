// Commas stand between the nodes of a Slurm hostlist, as in "gpu[01-02],cpu[05-06]". They may also
// stand between a name and its rails, as in "n1,n1-ib0".
#pragma once

#include "absl/status/statusor.h"
#include "cells.h"
#include "nodes.h"

namespace simverbs::mesh::hosts {

// `words` are those of the row without its settings. It fails if they could be either.
absl::StatusOr<bool> IsHostlist(const Source& source, const Row& row, const Words& words,
                                bool is_only_row);

// Warns if a rail's host name is unlike its node's, and says whether it did.
bool WarnOfNodesAsRails(const Words& words, size_t number, Nodes& nodes);

}  // namespace simverbs::mesh::hosts
