// The switches of a simulated mesh.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "options.h"
#include "simverbs/mesh/hosts_file.h"
#include "simverbs/sim/switch.h"

namespace simverbs::tools::rping {

// The leaves are those that the file names. If it names none, its nodes fill those of --sim-switch,
// and are given their names. Unless the settings say otherwise, each uplink can carry all of a
// leaf's NICs. Nothing for the ideal fabric, which is what a mesh has without switch=, --sim-switch
// or --load.
absl::StatusOr<std::optional<sim::SwitchConfig>> PlaceOnSwitches(const Options& options,
                                                                 mesh::HostsFile& hosts);

// What rules may call the switches and the links, from either end.
std::vector<std::string> NamesOfParts(const std::optional<sim::SwitchConfig>& switches);

}  // namespace simverbs::tools::rping
