// Which flows of the load lost packets. The counters are those of the whole port, so they also have
// what the NIC resent as a target, and on connections that earlier trouble has left behind.
#pragma once

#include <set>

#include "dropouts.h"
#include "simverbs/mesh/table.h"

namespace simverbs::mesh {

// They are the table's. Those near an outage are left out.
std::set<const LoadResult*> FlowsThatLostPackets(const Table& table, const IdleFlows& idle_flows);

}  // namespace simverbs::mesh
