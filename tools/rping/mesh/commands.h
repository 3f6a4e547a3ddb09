// --mesh and --merge. Each returns the exit status; or for bad usage, the reason.
#pragma once

#include <string>
#include <vector>

#include "simverbs/mesh/node.h"
#include "simverbs/mesh/verdict.h"
#include "simverbs/ping/plan.h"

namespace simverbs::tools::rping {

// What a command reads before it runs.
struct MeshInputs {
  mesh::HostsFile hosts{};  // With the switches of the topology. Empty for a merge.
  mesh::Topology topology{};
  std::vector<std::string> paths{};  // Of every input, included files too. None may be an output.
};

// This machine's part, which prints lines for a merge.
absl::StatusOr<int> RunMeshNodes(const ping::Plan& plan, const MeshInputs& inputs);
absl::StatusOr<int> RunSimulatedMesh(const ping::Plan& plan, const MeshInputs& inputs);
absl::StatusOr<int> Merge(const ping::Plan& plan, const MeshInputs& inputs);

// What the three share.
mesh::Limits LimitsOf(const ping::Options& options);
mesh::Margins MarginsOf(const ping::Options& options);
mesh::VerdictOptions VerdictOptionsOf(const ping::Plan& plan);
// Its `run` and `clock` are left to the caller.
mesh::Settings MeshSettingsOf(const ping::Plan& plan);
using MeshCommand = absl::StatusOr<int> (*)(const ping::Plan&, const MeshInputs&);
// Reads the inputs, checks the files that are to be written, and then calls `run`. If that gives no
// verdict, it leaves no earlier "simverbs_ok 1" behind.
absl::StatusOr<int> RunWithMetrics(const ping::Plan& plan, MeshCommand run);
// Writes the verdict in each form that was asked for, and closes the files.
int ReportMesh(mesh::Verdict& verdict, const ping::Options& options, Files& files);

}  // namespace simverbs::tools::rping
