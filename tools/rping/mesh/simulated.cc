// --mesh on the simulator.
#include <cstdio>
#include <utility>

#include "mesh/commands.h"
#include "simverbs/errors.h"
#include "simverbs/mesh/simulated_mesh.h"
#include "simverbs/output/progress_line.h"
#include "simverbs/ping/signals.h"

namespace simverbs::tools::rping {
namespace {

mesh::SimulationOptions SimulationOptionsOf(const ping::Options& options) {
  return {.seed = options.seed,
          .host = options.host,
          .nics = options.nics,
          .switch_settings = options.switch_settings,
          .has_load = options.incast || options.permutation,
          .cross_rail = options.cross_rail,
          .rounds = options.rounds,
          .scripts = options.scripts,
          .faults = options.faults,
          .margins = MarginsOf(options)};
}

// False if a signal has cut it short.
bool RunToItsEnd(mesh::SimulatedMesh& mesh) {
  ProgressLine progress;
  mesh.Start();
  while (!ping::StopRequested() && mesh.RunSome()) {
    if (progress.due()) progress.Show(mesh.ProgressText());
    progress.Log("rping: " + mesh.ProgressText());
  }
  progress.Clear();
  return !ping::StopRequested();
}

}  // namespace

absl::StatusOr<int> RunSimulatedMesh(const ping::Plan& plan, const MeshInputs& inputs) {
  const mesh::SimulationOptions options = SimulationOptionsOf(plan.options);
  mesh::HostsFile hosts = inputs.hosts;
  ping::Plan placed = plan;
  SIMVERBS_ASSIGN_OR_RETURN(placed.switches, PlaceOnSwitches(options, hosts));
  // The world writes to these until its end.
  Files files;
  mesh::SimulatedMesh mesh(options, std::move(hosts), placed.switches, MeshSettingsOf(placed));
  SIMVERBS_RETURN_IF_ERROR(mesh.Build());
  SIMVERBS_RETURN_IF_ERROR(files.Open(plan.options.files, inputs.paths));
  if (files.trace() != nullptr) mesh.world().TraceTo(*files.trace());
  if (files.pcap() != nullptr) mesh.world().CaptureTo(*files.pcap());
  if (files.html() != nullptr && options.has_load) mesh.world().StartCharts();
  ping::CatchSignals();
  if (!RunToItsEnd(mesh)) {
    std::fputs("rping: interrupted, so the mesh has no verdict\n", stderr);
    return ping::kFailed;
  }
  mesh::Verdict verdict = mesh.Finish(VerdictOptionsOf(plan));
  return ReportMesh(verdict, plan.options, files);
}

}  // namespace simverbs::tools::rping
