// Finds the nodes whose addresses are in other subnets than their peers', as after a slip in
// typing.
#pragma once

#include "simverbs/mesh/hosts_file.h"

namespace simverbs::mesh::hosts {

// Only warns, because a routed fabric may give any NIC any subnet. Host names are not looked up.
void WarnOfOddSubnets(HostsFile& file);

}  // namespace simverbs::mesh::hosts
