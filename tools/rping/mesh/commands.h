// --mesh and --merge. Each returns the exit status; or for bad usage, the reason.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "mesh/verdict.h"
#include "plan.h"
#include "simverbs/mesh/node.h"

namespace simverbs::tools::rping {

// This machine's part, which prints lines for a merge.
absl::StatusOr<int> RunMeshNodes(const Plan& plan);
absl::StatusOr<int> RunSimulatedMesh(const Plan& plan);
absl::StatusOr<int> Merge(const Plan& plan);

// What the three share.
mesh::Limits LimitsOf(const Options& options);
mesh::Margins MarginsOf(const Options& options);
// With its topology, if there is one.
absl::StatusOr<mesh::HostsFile> ReadHostsOf(const Options& options);
// Its `run` and `clock` are left to the caller.
mesh::Settings MeshSettingsOf(const Plan& plan);
// Checks the files that are to be written, and then calls `run`. If that gives no verdict, it
// leaves no earlier "simverbs_ok 1" behind.
absl::StatusOr<int> RunWithMetrics(const Options& options,
                                   const std::function<absl::StatusOr<int>()>& run);
std::vector<std::string> InputsOf(const Options& options);
// Writes the verdict in each form that was asked for, and closes the files.
int ReportMesh(MeshVerdict& verdict, const Options& options, Files& files);

}  // namespace simverbs::tools::rping
