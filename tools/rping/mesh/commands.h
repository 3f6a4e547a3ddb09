// --mesh and --merge. Each returns the exit status; or for bad usage, the reason.
#pragma once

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
mesh::Settings MeshSettingsOf(const Options& options);
// Writes the verdict in each form that was asked for, and closes the files.
int ReportMesh(MeshVerdict& verdict, const Options& options, Files& files);

}  // namespace simverbs::tools::rping
