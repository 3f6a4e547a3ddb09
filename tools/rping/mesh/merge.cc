// --merge: from the nodes' lines to one verdict.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "mesh/commands.h"
#include "simverbs/errors.h"
#include "simverbs/output/progress_line.h"

namespace simverbs::tools::rping {
namespace {

// Both are for each input. A round of the largest mesh prints about 6 GiB.
constexpr uint64_t kMaxInputBytes = uint64_t{64} << 30;
constexpr uint64_t kMaxBytesBetweenLines = uint64_t{256} << 20;

// `path` may be "-".
absl::Status ReadInto(mesh::LineReader& reader, const std::string& path,
                      const std::function<void()>& on_progress) {
  const int fd = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return ErrnoStatus(errno, "--merge: cannot read " + path);
  std::vector<char> piece(size_t{1} << 16);
  uint64_t bytes = 0;
  uint64_t bytes_at_last_line = 0;
  std::string excess;
  ssize_t got = 0;
  while (excess.empty() && (got = read(fd, piece.data(), piece.size())) > 0) {
    const uint64_t lines = reader.lines();
    reader.Feed({piece.data(), static_cast<size_t>(got)});
    on_progress();
    bytes += static_cast<uint64_t>(got);
    if (reader.lines() != lines) bytes_at_last_line = bytes;
    if (bytes > kMaxInputBytes) excess = "64 GiB";
    if (bytes - bytes_at_last_line > kMaxBytesBetweenLines)
      excess = "256 MiB without a line of an rping --mesh; `grep simverbs_mesh` keeps only those";
  }
  absl::Status status = ErrnoStatus(got < 0 ? errno : 0, "--merge: cannot read " + path);
  close(fd);
  reader.Flush();
  if (excess.empty()) return status;
  return absl::InvalidArgumentError("--merge: " + path + " is over the limit of " + excess);
}

// A NIC whose own line names its switch needs none from the topology.
absl::Status PlaceNodes(const mesh::Topology& topology, mesh::Table& table) {
  for (const mesh::Nic nic : table.Nics()) {
    if (table.nic(nic).switch_name.empty())
      SIMVERBS_RETURN_IF_ERROR(CheckOneLeaf(topology, table.node(nic.node).name));
  }
  table.Place(topology.switches);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int> Merge(const Plan& plan, const MeshInputs& inputs) {
  const Options& options = plan.options;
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
  for (const std::string& path : options.merge)
    SIMVERBS_RETURN_IF_ERROR(ReadInto(reader, path, on_progress));
  progress.Clear();
  if (reader.too_new() != 0)
    return absl::InvalidArgumentError(
        "--merge: the lines are from a later release of rping; merge them with that one");
  if (table.empty())
    return absl::InvalidArgumentError(
        "--merge: the input has no line of an rping --mesh; see what the launcher said on stderr");

  SIMVERBS_RETURN_IF_ERROR(PlaceNodes(topology, table));
  table.Finish();
  if (!options.topology.empty() && table.switches().empty())
    return absl::InvalidArgumentError("--topology: " + options.topology + " has none of the nodes");
  MeshVerdict verdict(table, plan, reader.damaged());
  verdict.warnings.insert(verdict.warnings.end(), topology.warnings.begin(),
                          topology.warnings.end());
  // An earlier page is kept until there is something to put in its place.
  Files files;
  SIMVERBS_RETURN_IF_ERROR(files.Open(options.files, inputs.paths));
  std::signal(SIGPIPE, SIG_IGN);
  return ReportMesh(verdict, options, files);
}

}  // namespace simverbs::tools::rping
