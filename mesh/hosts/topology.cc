#include "topology.h"

#include <algorithm>
#include <map>
#include <utility>

#include "simverbs/errors.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh {
namespace hosts {
namespace {

// It may describe far more nodes than one mesh takes.
constexpr size_t kMaxNodesInTopology = 1 << 17;

struct Placement {
  Topology topology{};
  std::vector<HostsLine> nodes{};  // In the order of the file.
};

absl::Status Place(const Leaf& leaf, Placement& placement) {
  const auto mistake = [&](const std::string& what) {
    return Mistake(leaf.path, leaf.number, what);
  };
  if (const std::string why = WhyNotAName(leaf.name); !why.empty()) return mistake(why);
  for (const std::string& word : leaf.nodes) {
    if (word.empty()) continue;
    const std::optional<Words> names = ExpandRanges(word);
    if (!names) return mistake(WhyNotRanges(word));
    if (placement.nodes.size() + names->size() > kMaxNodesInTopology)
      return mistake("over the limit of 131,072 nodes");
    for (const std::string& name : *names) {
      placement.nodes.push_back({.number = leaf.number, .name = name, .switches = {leaf.name}});
      const std::string& first =
          placement.topology.switches.emplace(Lower(name), leaf.name).first->second;
      if (first == leaf.name) continue;
      placement.topology.conflicts.emplace(
          Lower(name), At(leaf.path, leaf.number,
                          Quote(name) + " is also under " + Quote(first) +
                              ", and nothing says which rail is on which; give each rail its "
                              "switch= in the hosts file"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Placement> ReadPlacement(const Source& source, Words& included) {
  Leaves leaves;
  SIMVERBS_ASSIGN_OR_RETURN(leaves, IsTopologyYaml(source) ? ReadTopologyYaml(source)
                                                           : ReadTopologyConf(source, included));
  Placement placement{.topology = {.path = source.path, .warnings = leaves.warnings}};
  for (const Leaf& leaf : leaves.list) SIMVERBS_RETURN_IF_ERROR(Place(leaf, placement));
  if (placement.nodes.empty())
    return Mistake(source.path, 0, "no switch has nodes, as in SwitchName=leaf0 Nodes=n[0-3]");
  if (std::ranges::any_of(leaves.list, &Leaf::is_block))
    placement.topology.warnings.push_back(At(source.path, 0, "each block is taken as one switch"));
  return placement;
}

}  // namespace

absl::Status ReadTopologyNodes(const Source& source, Nodes& nodes, Words& included) {
  Placement placement;
  SIMVERBS_ASSIGN_OR_RETURN(placement, ReadPlacement(source, included));
  for (const HostsLine& line : placement.nodes) {
    SIMVERBS_RETURN_IF_ERROR(CheckOneLeaf(placement.topology, line.name));
    SIMVERBS_RETURN_IF_ERROR(nodes.Add(line));
  }
  nodes.Warn(placement.topology.warnings);
  return absl::OkStatus();
}

}  // namespace hosts

absl::StatusOr<Topology> ReadTopology(const std::string& path, std::vector<std::string>& included) {
  hosts::Source source;
  hosts::Placement placement;
  SIMVERBS_ASSIGN_OR_RETURN(source, hosts::ReadSource(path, "topology"));
  SIMVERBS_ASSIGN_OR_RETURN(placement, hosts::ReadPlacement(source, included));
  return std::move(placement.topology);
}

const std::string* SwitchIn(const std::map<std::string, std::string>& topology,
                            const std::string& node) {
  auto found = topology.find(Lower(node));
  if (found == topology.end() && !IsAddress(node))
    found = topology.find(Lower(node.substr(0, node.find('.'))));
  return found != topology.end() ? &found->second : nullptr;
}

absl::Status CheckOneLeaf(const Topology& topology, const std::string& node) {
  const std::string* conflict = SwitchIn(topology.conflicts, node);
  return conflict != nullptr ? absl::InvalidArgumentError(*conflict) : absl::OkStatus();
}

absl::Status AddTopology(const Topology& topology, HostsFile& file) {
  const std::string& path = topology.path;
  if (!file.lines[0].switches.empty()) {
    file.warnings.push_back(file.path + " names the switches itself, so " + path + " is not used");
    return absl::OkStatus();
  }
  for (HostsLine& line : file.lines) {
    SIMVERBS_RETURN_IF_ERROR(CheckOneLeaf(topology, line.name));
    const std::string* name = SwitchIn(topology.switches, line.name);
    if (name == nullptr)
      return Mistake(file.path, line.number, Quote(line.name) + " is under no switch in " + path);
    line.switches.assign(line.rails.size(), *name);
  }
  file.warnings.insert(file.warnings.end(), topology.warnings.begin(), topology.warnings.end());
  return absl::OkStatus();
}

}  // namespace simverbs::mesh
