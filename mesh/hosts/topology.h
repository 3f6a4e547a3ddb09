// Slurm's topologies. Each form's parser lists the leaves; the switches above them do not matter.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cells.h"
#include "nodes.h"

namespace simverbs::mesh::hosts {

// A leaf switch, or a block of Slurm's block plugin.
struct Leaf {
  std::string path{};
  size_t number = 0;  // Of its line.
  std::string name{};
  Words nodes{};  // Their ranges are not yet expanded.
  bool is_block = false;
};

struct Leaves {
  std::vector<Leaf> list{};
  Words warnings{};
};

// topology_conf.cc
bool IsTopologyConf(const Source& source);
// `included` gains the path of each included file, also of those below a mistake.
absl::StatusOr<Leaves> ReadTopologyConf(const Source& source, Words& included);

// topology_yaml.cc
bool IsTopologyYaml(const Source& source);
absl::StatusOr<Leaves> ReadTopologyYaml(const Source& source);

// Takes a topology as a hosts file: names alone, each with its switch.
absl::Status ReadTopologyNodes(const Source& source, Nodes& nodes, Words& included);

}  // namespace simverbs::mesh::hosts
