// Slurm's topology.yaml, which is a list of named topologies:
//
//   - topology: fabric
//     cluster_default: true
//     tree:
//       switches:
//         - switch: leaf0
//           nodes: n[0-3]
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/words.h"
#include "topology.h"

namespace simverbs::mesh::hosts {
namespace {

// The parser's tree takes some hundred times the memory of its text.
constexpr size_t kMaxYamlBytes = size_t{1} << 20;

size_t LineOf(const YAML::Mark& mark) {
  return mark.is_null() ? 0 : static_cast<size_t>(mark.line) + 1;
}

// YAML forbids a repeated key, but the parser would keep the first value and say nothing.
absl::Status CheckKeys(const YAML::Node& map, const std::string& path) {
  if (!map.IsMap()) return absl::OkStatus();
  std::set<std::string> keys;
  for (const auto& entry : map) {
    const std::string& key = entry.first.Scalar();
    if (keys.insert(key).second) continue;
    return Mistake(path, LineOf(entry.first.Mark()),
                   "the key " + Quote(Printable(key)) +
                       " comes twice; join its values, or start a new entry with '-'");
  }
  return absl::OkStatus();
}

// Between braces, "nodes: n1,n2" has the value n1, and then the key n2.
absl::Status CheckKeysOfALeaf(const YAML::Node& leaf, const std::string& key_of_its_name,
                              const std::string& path) {
  const std::string_view known[] = {key_of_its_name, "nodes", "children"};
  for (const auto& entry : leaf) {
    const std::string& key = entry.first.Scalar();
    if (std::ranges::count(known, key) != 0) continue;
    return Mistake(
        path, LineOf(entry.first.Mark()),
        entry.second.IsNull()
            ? Quote(Printable(key)) +
                  " is read as a key; between braces, put quotes round a list with commas"
            : UnknownWord("key", Printable(key), known));
  }
  return absl::OkStatus();
}

// Of the topologies of that type, the cluster's default, or else the first.
std::optional<YAML::Node> FindTopology(const YAML::Node& topologies, const std::string& type) {
  std::optional<YAML::Node> first;
  for (const YAML::Node& topology : topologies) {
    if (!topology.IsMap() || !topology[type]) continue;
    if (topology["cluster_default"].as<bool>(false)) return topology;
    if (!first) first.emplace(topology);
  }
  return first;
}

absl::StatusOr<Leaves> LeavesOf(const YAML::Node& topologies, const std::string& path) {
  if (!topologies.IsSequence()) return Mistake(path, 0, "expected a list of Slurm's topologies");
  for (const YAML::Node& each : topologies) SIMVERBS_RETURN_IF_ERROR(CheckKeys(each, path));
  // A tree has the real switches, so it comes before blocks.
  const std::optional<YAML::Node> tree = FindTopology(topologies, "tree");
  const std::optional<YAML::Node> found = tree ? tree : FindTopology(topologies, "block");
  if (!found)
    return Mistake(path, 0, "no topology is a tree or has blocks, so none names switches");
  const YAML::Node& topology = *found;
  SIMVERBS_RETURN_IF_ERROR(CheckKeys(topology[tree ? "tree" : "block"], path));
  Leaves leaves;
  if (topologies.size() > 1)
    leaves.warnings.push_back(At(path, LineOf(topology.Mark()),
                                 "of several topologies, only " +
                                     Quote(Printable(topology["topology"].as<std::string>(""))) +
                                     " is used"));
  const std::string key = tree ? "switch" : "block";
  size_t bytes = 0;
  for (const YAML::Node& entry :
       tree ? topology["tree"]["switches"] : topology["block"]["blocks"]) {
    SIMVERBS_RETURN_IF_ERROR(CheckKeys(entry, path));
    Leaf leaf{.path = path, .number = LineOf(entry.Mark()), .is_block = !tree};
    if (!entry.IsMap() || !entry[key] || !entry[key].IsScalar())
      return Mistake(path, leaf.number, "expected '" + key + ":' and a name");
    SIMVERBS_RETURN_IF_ERROR(CheckKeysOfALeaf(entry, key, path));
    leaf.name = entry[key].Scalar();
    const YAML::Node nodes = entry["nodes"];
    if (!nodes || nodes.IsNull()) {
      if (!entry["children"])
        leaves.warnings.push_back(
            At(path, leaf.number, Quote(Printable(leaf.name)) + " has no nodes, and is left out"));
      continue;
    }
    if (!nodes.IsScalar())
      return Mistake(path, leaf.number, "expected a hostlist, as in 'nodes: n[0-3],login'");
    const std::string& list = nodes.Scalar();
    bytes += list.size() + leaf.name.size();
    if (bytes > kMaxYamlBytes)
      return Mistake(path, leaf.number,
                     "with its aliases, the topology is over the limit of 1 MiB");
    leaf.nodes = CellsOf(absl::StrReplaceAll(list, {{"\n", " "}}));
    leaves.list.push_back(std::move(leaf));
  }
  return leaves;
}

}  // namespace

bool IsTopologyYaml(const Source& source) {
  for (const std::string& line : source.lines) {
    if (const Words cells = CellsOf(line); !cells.empty())
      return cells[0] == "---" || cells[0] == "-" || cells[0] == "%YAML";
  }
  return false;
}

absl::StatusOr<Leaves> ReadTopologyYaml(const Source& source) {
  if (source.bytes > kMaxYamlBytes)
    return Mistake(source.path, 0, "a topology in YAML is over the limit of 1 MiB");
  try {
    const std::vector<YAML::Node> documents = YAML::LoadAll(absl::StrJoin(source.lines, "\n"));
    for (size_t i = 1; i < documents.size(); ++i) {
      if (!documents[i].IsNull())
        return Mistake(source.path, LineOf(documents[i].Mark()),
                       "this is a second YAML document; remove the '---' above it");
    }
    return LeavesOf(documents.empty() ? YAML::Node() : documents[0], source.path);
  } catch (const YAML::Exception& error) {
    return Mistake(source.path, LineOf(error.mark),
                   "this is not Slurm's topology.yaml: " + Printable(error.msg));
  }
}

}  // namespace simverbs::mesh::hosts
