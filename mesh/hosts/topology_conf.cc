// Slurm's topology.conf for the tree and block plugins, and the output of `scontrol show topology`:
//
//   SwitchName=leaf0 Nodes=n[0-3],login
//   SwitchName=spine Level=1 LinkSpeed=1 Nodes=n[0-7],login Switches=leaf[0-1]
//   BlockName=b0 Nodes=n[0-17]
//   Include more.conf
#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>

#include "simverbs/errors.h"
#include "simverbs/text/files.h"
#include "simverbs/text/words.h"
#include "topology.h"

namespace simverbs::mesh::hosts {
namespace {

constexpr size_t kMaxIncludes = 256;
constexpr std::string_view kOpeningKeys[] = {
    "switchname=", "blockname=", "blocksizes=", "aggregatedblock="};

bool IsInclude(const Words& cells) { return cells.size() == 2 && Lower(cells[0]) == "include"; }

bool IsRecord(const Words& cells) {
  const std::string first = Lower(cells[0]);
  return std::ranges::any_of(kOpeningKeys,
                             [&](std::string_view key) { return first.starts_with(key); });
}

class ConfReader {
 public:
  ConfReader(const Source& top, Words& included)
      : folder_(std::filesystem::path(top.path).parent_path()),
        bytes_(top.bytes),
        included_(included) {}

  // Returns the first mistake, but reads on to find every included file.
  // NOLINTNEXTLINE(misc-no-recursion): kMaxIncludes bounds it.
  absl::Status Read(const Source& source) {
    absl::Status status;
    std::string joined;
    for (size_t i = 0; i < source.lines.size(); ++i) {
      joined += WithSingleBlanks(WithoutComment(source.lines[i]));
      if (joined.ends_with('\\')) {
        joined.pop_back();
        if (i + 1 < source.lines.size()) continue;
      }
      const Row row{i + 1, CellsOf(std::exchange(joined, ""))};
      if (row.cells.empty()) continue;
      if (!IsInclude(row.cells)) {
        if (status.ok()) status = AddRecord(source.path, row);
        continue;
      }
      const absl::StatusOr<Source> included = Open(row.cells[1]);
      if (included.ok()) {
        status.Update(Read(*included));
      } else {
        status.Update(Mistake(source.path, row.number, std::string(included.status().message())));
      }
    }
    return status;
  }

  Leaves leaves;

 private:
  absl::StatusOr<Source> Open(const std::string& name) {
    if (++includes_ > kMaxIncludes)
      return absl::InvalidArgumentError(
          "over the limit of 256 included files; does one include itself?");
    included_.push_back((folder_ / name).string());
    absl::StatusOr<Source> source = ReadSource(included_.back(), "included file");
    if (source.ok()) bytes_ += source->bytes;
    if (bytes_ > kMaxFileBytes)
      return absl::InvalidArgumentError(
          "with its included files, the topology is over the limit of 8 MiB");
    return source;
  }

  absl::Status AddRecord(const std::string& path, const Row& row) {
    if (row.cells.size() > 1 && row.cells[1].starts_with('='))
      return Mistake(path, row.number, "write SwitchName=leaf0 without blanks round the '='");
    if (!IsRecord(row.cells))
      return Mistake(path, row.number,
                     "expected SwitchName=, BlockName= or Include, not " + Quote(row.cells[0]));
    Leaf leaf{path, row.number};
    bool is_leaf = false;
    bool has_switches = false;
    std::string key;
    for (const std::string& cell : row.cells) {
      // A cell without a key is the rest of a list that has come apart at its commas.
      const size_t equals = cell.find('=');
      if (equals != std::string::npos) key = Lower(cell.substr(0, equals));
      const std::string value = equals != std::string::npos ? cell.substr(equals + 1) : cell;
      if (key == "switchname" || key == "blockname") {
        is_leaf = true;
        leaf.name = value;
        leaf.is_block = key == "blockname";
      }
      // That is how scontrol prints an empty list.
      if (value == "(null)" && (key == "nodes" || key == "switches")) continue;
      if (key == "nodes") leaf.nodes.push_back(value);
      if (key == "switches") has_switches = true;
      // scontrol also lists the nodes below each higher switch.
      if (key == "level" && value != "0") is_leaf = false;
    }
    if (!is_leaf) return absl::OkStatus();
    if (leaf.nodes.empty() && !has_switches && leaves.warnings.empty())
      leaves.warnings.push_back(
          At(path, row.number, Quote(leaf.name) + " has no Nodes=, and is left out"));
    leaves.list.push_back(std::move(leaf));
    return absl::OkStatus();
  }

  // Slurm looks for included files in its folder of configuration, which is also topology.conf's.
  std::filesystem::path folder_;
  size_t bytes_;
  size_t includes_ = 0;
  Words& included_;
};

}  // namespace

bool IsTopologyConf(const Source& source) {
  for (const std::string& line : source.lines) {
    if (const Words cells = CellsOf(line); !cells.empty())
      return IsRecord(cells) || IsInclude(cells);
  }
  return false;
}

absl::StatusOr<Leaves> ReadTopologyConf(const Source& source, Words& included) {
  ConfReader reader(source, included);
  SIMVERBS_RETURN_IF_ERROR(reader.Read(source));
  return std::move(reader.leaves);
}

}  // namespace simverbs::mesh::hosts
