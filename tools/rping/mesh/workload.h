// The sizes of a mesh's messages, which its verdict needs to judge the latencies and the rates.
#pragma once

#include <set>
#include <string>

#include "simverbs/mesh/table.h"
#include "simverbs/ping/plan.h"

namespace simverbs::tools::rping {

mesh::Workload WorkloadOf(const ping::Plan& plan);
// For a merge, from the commands in the nodes' lines. Where they differ, it allows for them all. If
// one cannot be read, the size of the pings is not known.
mesh::Workload WorkloadOfCommands(const std::set<std::string>& commands);

}  // namespace simverbs::tools::rping
