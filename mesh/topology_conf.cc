// Slurm's topology.conf, for its tree plugin. Only the leaves matter here:
//
//   SwitchName=leaf0 Nodes=n[0-3],login
//   SwitchName=spine Switches=leaf[0-1]
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cells.h"
#include "simverbs/errors.h"
#include "simverbs/mesh/hosts_file.h"
#include "simverbs/text/display.h"
#include "simverbs/text/files.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh {
namespace {

// It may describe far more nodes than one mesh takes.
constexpr size_t kMaxNodesInTopology = 1 << 17;

// Appends the nodes of one line. Returns what is wrong with it.
std::string AddLeaf(const std::vector<std::string>& cells, size_t number,
                    std::vector<HostsLine>& nodes) {
  std::string key;
  std::string name;
  for (const std::string& cell : cells) {
    // A list has come apart at its commas.
    const size_t equals = cell.find('=');
    if (equals != std::string::npos) key = Lower(cell.substr(0, equals));
    const std::string value = equals != std::string::npos ? cell.substr(equals + 1) : cell;
    if (key == "switchname") name = value;
    if (name.empty() || name.size() > kMaxNameBytes || Printable(name) != name)
      return "expected SwitchName= and a name of up to 64 bytes, not " + Quote(cell);
    if (key != "nodes" || value.empty()) continue;
    const auto names = ExpandRanges(value);
    if (!names) return WhyNotRanges(value);
    if (nodes.size() + names->size() > kMaxNodesInTopology)
      return "over the limit of 131,072 nodes";
    for (const std::string& node : *names)
      nodes.push_back({.number = number, .name = node, .switches = {name}});
  }
  return "";
}

std::string WithoutDomain(const std::string& name) {
  return Lower(IsAddress(name) ? name : name.substr(0, name.find('.')));
}

}  // namespace

absl::StatusOr<std::vector<HostsLine>> ParseTopology(std::string_view text,
                                                     const std::string& path) {
  std::vector<HostsLine> nodes;
  size_t number = 0;
  std::string joined;
  for (const std::string& line : LinesOf(text)) {
    ++number;
    joined += WithSingleBlanks(line.substr(0, line.find('#')));
    if (joined.ends_with('\\')) {
      joined.pop_back();
      continue;
    }
    const std::string why = AddLeaf(CellsOf(std::exchange(joined, "")), number, nodes);
    if (!why.empty()) return Mistake(path, number, why);
  }
  std::map<std::string, const HostsLine*> seen;
  for (const HostsLine& node : nodes) {
    const HostsLine& first = *seen.emplace(Lower(node.name), &node).first->second;
    if (first.switches == node.switches) continue;
    return Mistake(path, node.number,
                   Quote(node.name) + " is also under " + Quote(first.switches[0]) +
                       ", and nothing says which rail is on which; give each rail its switch= in "
                       "the hosts file");
  }
  if (nodes.empty())
    return Mistake(path, 0, "expected lines such as SwitchName=leaf0 Nodes=n[0-3]");
  return nodes;
}

absl::StatusOr<std::map<std::string, std::string>> ReadTopology(const std::string& path) {
  const TextFile content = ReadTextFile(path, kMaxHostsFileBytes);
  if (content.error != 0) return ErrnoStatus(content.error, path + ": cannot read the topology");
  if (content.text.size() > kMaxHostsFileBytes)
    return Mistake(path, 0, "the topology is over the limit of 8 MiB");
  std::vector<HostsLine> nodes;
  SIMVERBS_ASSIGN_OR_RETURN(nodes, ParseTopology(content.text, path));
  std::map<std::string, std::string> switches;
  for (const HostsLine& node : nodes) switches.emplace(Lower(node.name), node.switches[0]);
  return switches;
}

const std::string* SwitchIn(const std::map<std::string, std::string>& topology,
                            const std::string& node) {
  auto found = topology.find(Lower(node));
  if (found == topology.end()) found = topology.find(WithoutDomain(node));
  return found != topology.end() ? &found->second : nullptr;
}

absl::Status AddTopology(const std::string& path, HostsFile& hosts) {
  std::map<std::string, std::string> topology;
  SIMVERBS_ASSIGN_OR_RETURN(topology, ReadTopology(path));
  for (HostsLine& line : hosts.lines) {
    if (!line.switches.empty()) continue;
    const std::string* name = SwitchIn(topology, line.name);
    if (name == nullptr)
      return Mistake(hosts.path, line.number, Quote(line.name) + " is under no switch in " + path);
    line.switches.assign(line.rails.size(), *name);
  }
  return absl::OkStatus();
}

}  // namespace simverbs::mesh
