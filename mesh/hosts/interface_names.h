// Names such as "n1-ib0" and "n1bmc", which are those of a node's interfaces and not of nodes.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "simverbs/mesh/hosts_file.h"

namespace simverbs::mesh::hosts {

// Beside "n1", the name "n1-bmc" is no node. In /etc/hosts, nor are "n1-data" and "ib-n1", and
// "n1-ib0" stands for "n1" too.
absl::Status CheckOneLineForEachNode(const HostsFile& file, bool is_like_etc_hosts);

bool IsTheBmcOf(const std::string& node, const std::string& word);

}  // namespace simverbs::mesh::hosts
