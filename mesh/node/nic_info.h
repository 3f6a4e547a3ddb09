// What a node tells of one of its NICs.
#pragma once

#include "simverbs/mesh/node.h"

namespace simverbs::mesh {

// `route` is the way to the NIC's own address.
NicInfo DescribeNic(const Cluster& cluster, const Settings& settings, Nic nic, Backend& backend,
                    const RouteInfo& route);
// It is 0 if that is not known.
double LinkGbpsOf(Backend& backend, const RouteInfo& route);

}  // namespace simverbs::mesh
