// --merge: from the nodes' lines to one verdict.
#include <csignal>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_join.h"
#include "mesh/commands.h"
#include "simverbs/errors.h"
#include "simverbs/mesh/line_files.h"
#include "simverbs/output/progress_line.h"

namespace simverbs::tools::rping {

absl::StatusOr<int> Merge(const ping::Plan& plan, const MeshInputs& inputs) {
  const ping::Options& options = plan.options;
  const mesh::Topology& topology = inputs.topology;
  mesh::Table table(LimitsOf(options), MarginsOf(options));
  uint64_t pairs = 0;
  mesh::LineReader reader([&](const mesh::Line& line) {
    table.Add(line);
    if (std::holds_alternative<mesh::PairResult>(line.what)) ++pairs;
  });
  ProgressLine progress;
  const auto on_progress = [&] {
    if (!table.empty()) progress.ShowCount(pairs, table.shape().pairs(), "pairs");
  };
  std::vector<std::string> without_lines;
  for (const std::string& path : options.merge) {
    const uint64_t lines = reader.lines();
    SIMVERBS_RETURN_IF_ERROR(mesh::ReadLines(path, reader, on_progress));
    if (reader.lines() == lines) without_lines.push_back(path);
  }
  progress.Clear();
  if (reader.too_new() != 0)
    return absl::InvalidArgumentError(
        "--merge: the lines are from a later release of rping; merge them with that one");
  if (table.empty())
    return absl::InvalidArgumentError(
        "--merge: the input has no line of an rping --mesh; see what the launcher said on stderr. "
        "A mesh on the simulator gives its own verdict, and needs no merge");

  SIMVERBS_RETURN_IF_ERROR(table.Place(topology));
  table.Finish();
  if (!options.topology.empty() && table.switches().empty())
    return absl::InvalidArgumentError("--topology: " + options.topology + " has none of the nodes");
  mesh::Verdict verdict(table, VerdictOptionsOf(plan), reader.damaged());
  verdict.warnings.insert(verdict.warnings.end(), topology.warnings.begin(),
                          topology.warnings.end());
  if (!without_lines.empty())
    verdict.warnings.push_back("there is no line of an rping --mesh in " +
                               absl::StrJoin(without_lines, ", "));
  // An earlier page is kept until there is something to put in its place.
  Files files;
  SIMVERBS_RETURN_IF_ERROR(files.Open(options.files, inputs.paths));
  std::signal(SIGPIPE, SIG_IGN);
  return ReportMesh(verdict, options, files);
}

}  // namespace simverbs::tools::rping
