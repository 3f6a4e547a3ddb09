#include "mesh/commands.h"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <utility>

#include "simverbs/errors.h"
#include "simverbs/mesh/flows.h"
#include "simverbs/mesh/report.h"
#include "simverbs/output/metrics.h"

namespace simverbs::tools::rping {
namespace {

using namespace std::chrono_literals;

// Nodes may start a minute apart.
constexpr Duration kStartWait = 70s;
constexpr uint64_t kPingsPerSize = 4;
constexpr size_t kSmallPings = 4;
constexpr Duration kBandwidthTime = 500ms;
// The target of an incast accepts about a hundred connections, which may take milliseconds each.
constexpr Duration kLoadTime = 2s;

// 4 ms at 100 Gb/s. Slower links get the time to carry as much, and large WRITEs the time for each
// connection to a target to finish several. It is never longer than a step on real nodes.
Duration SimulatedLoadTime(const ping::Options& options, uint32_t write_bytes) {
  constexpr double kWritesOfAConnection = 4;
  const double connections =
      options.incast ? mesh::kConnectionsToATarget : mesh::kConnectionsOfAFlow;
  const double bits = std::max(4e-3 * 100e9, kWritesOfAConnection * connections * 8 * write_bytes);
  const std::chrono::duration<double> time(bits /
                                           static_cast<double>(options.host.bits_per_second));
  return std::chrono::round<Duration>(
      std::clamp<std::chrono::duration<double>>(time, 4ms, kLoadTime));
}

// As many bytes are under way whatever the size of the WRITEs. With fewer, a pair's rate would
// depend on how many switches it crosses. With more, a round would take long to drain.
uint32_t DepthFor(uint32_t write_bytes) {
  constexpr uint32_t kShallowest = 4;
  constexpr uint32_t kDeepest = 2048;  // irdma has room for 4,063 requests.
  const uint32_t bytes = protocol::Config().tx_depth * mesh::kUsualWriteBytes;
  return std::clamp(bytes / write_bytes, kShallowest, kDeepest);
}

// The model has no noise, so a few messages give its rate, if they last much longer than a round
// trip.
uint64_t SimulatedMessages(const ping::Plan& plan, uint32_t size) {
  constexpr double kFewest = 16;
  constexpr double kMost = 4096;
  const sim::HostConfig& host = plan.options.host;
  const Duration round_trip =
      plan.switches ? 4 * (host.latency + plan.switches->uplink_latency) + 2us : 2 * host.latency;
  const double bytes = 12 * std::chrono::duration<double>(round_trip).count() *
                       static_cast<double>(host.bits_per_second) / 8;
  return static_cast<uint64_t>(std::clamp(bytes / size, kFewest, kMost));
}

// The paths are complete even after a mistake, because the metrics are written then too.
absl::Status ReadInputs(const ping::Options& options, MeshInputs& inputs) {
  std::vector<std::string>& paths = inputs.paths;
  paths = options.merge;
  paths.insert(paths.end(), options.scripts.begin(), options.scripts.end());
  paths.insert(paths.end(), {options.mesh, options.topology});
  std::erase(paths, "");
  absl::StatusOr<mesh::HostsFile> hosts = mesh::HostsFile();
  absl::StatusOr<mesh::Topology> topology = mesh::Topology();
  if (options.merge.empty()) hosts = mesh::ReadHosts(options.mesh, options.rails, paths);
  if (!options.topology.empty()) topology = mesh::ReadTopology(options.topology, paths);
  SIMVERBS_ASSIGN_OR_RETURN(inputs.hosts, std::move(hosts));
  SIMVERBS_ASSIGN_OR_RETURN(inputs.topology, std::move(topology));
  if (!options.merge.empty() || options.topology.empty()) return absl::OkStatus();
  return AddTopology(inputs.topology, inputs.hosts);
}

}  // namespace

mesh::Limits LimitsOf(const ping::Options& options) {
  return {options.max_latency, options.min_bits_per_second, options.max_retransmits};
}

mesh::Margins MarginsOf(const ping::Options& options) {
  constexpr double kLongestStandstillSeconds = 0.5;
  return {options.outlier_latency, options.outlier_bandwidth,
          options.simulated ? 0 : kLongestStandstillSeconds};
}

mesh::VerdictOptions VerdictOptionsOf(const ping::Plan& plan) {
  return {
      .simulated = plan.options.simulated, .strict = plan.options.strict, .command = plan.command};
}

absl::StatusOr<int> RunWithMetrics(const ping::Plan& plan, MeshCommand run) {
  const ping::Options& options = plan.options;
  MeshInputs inputs;
  const absl::Status read = ReadInputs(options, inputs);
  SIMVERBS_RETURN_IF_ERROR(Files::Check(options.files, inputs.paths));
  absl::StatusOr<int> status = read.ok() ? run(plan, inputs) : read;
  if (options.files.prometheus.empty() || (status.ok() && *status != ping::kNoConnection))
    return status;
  const absl::Status written = ReplaceFile(options.files.prometheus, Metrics(false).Text());
  if (!written.ok()) std::cerr << "rping: " << written.message() << "\n";
  return status;
}

mesh::Settings MeshSettingsOf(const ping::Plan& plan) {
  const ping::Options& options = plan.options;
  mesh::Settings settings{.ping = options.config,
                          .has_incast = options.incast,
                          .has_permutation = options.permutation,
                          .limits = LimitsOf(options),
                          .every = options.every,
                          .command = plan.command};
  protocol::Config& pings = settings.ping;
  const bool measures_bandwidth = pings.mode == protocol::Mode::kBandwidth;
  pings.validate = true;
  protocol::Config flow = pings;
  flow.mode = protocol::Mode::kBandwidth;
  flow.count = 0;
  if (!options.has_size) flow.size = mesh::kUsualWriteBytes;
  if (!options.has_tx_depth) flow.tx_depth = DepthFor(flow.size);
  // A server gets its settings from those of the pings, and with --duplex it writes too.
  pings.tx_depth = flow.tx_depth;
  const bool has_duration = pings.duration != Duration::zero();
  settings.load = flow;
  if (!has_duration && options.simulated) {
    settings.load.duration = SimulatedLoadTime(options, flow.size);
    flow.count = SimulatedMessages(plan, flow.size);
  } else if (!has_duration) {
    settings.load.duration = kLoadTime;
    flow.duration = kBandwidthTime;
  }
  if (measures_bandwidth) settings.bandwidth = flow;
  const bool size_is_of_flows = measures_bandwidth || options.incast || options.permutation;
  pings.duplex = false;
  pings.mode = protocol::Mode::kPing;
  pings.duration = {};
  if (!options.has_count) pings.count = kPingsPerSize;
  if (!options.has_wait) pings.wait = std::min(kStartWait, options.every.value_or(kNever));
  pings.sizes = options.sizes;
  if (pings.sizes.empty() && options.has_size && !size_is_of_flows) pings.sizes = {pings.size};
  if (pings.sizes.empty()) {
    // Small pings give the latency, and one of each larger size shows whether it gets through.
    pings.sizes.assign(options.has_count ? 1 : kSmallPings, 64);
    pings.sizes.insert(pings.sizes.end(), {1024, 4096, mesh::kLargestUsualPingBytes});
    if (!options.has_count) pings.count = 1;
  }
  // The first ping may meet a control verb at the server, so it cannot be the only one.
  if (pings.sizes.size() == 1 && pings.count == 1) pings.count = 2;
  pings.size = pings.sizes.back();
  // All the nodes have the same flags, so each must serve the sizes that it asks for.
  pings.max_size = std::max({pings.max_size, flow.size, std::ranges::max(pings.sizes)});
  return settings;
}

int ReportMesh(mesh::Verdict& verdict, const ping::Options& options, Files& files) {
  if (files.html() != nullptr) WriteHtml(verdict, *files.html());
  if (files.junit() != nullptr) *files.junit() << ToJunit(verdict);
  for (std::string& failure : files.Close()) verdict.problems.push_back(std::move(failure));
  if (!options.files.prometheus.empty()) {
    const absl::Status status = ReplaceFile(options.files.prometheus, ToPrometheus(verdict));
    if (!status.ok()) verdict.problems.emplace_back(status.message());
  }
  if (options.json) {
    WriteJson(verdict, std::cout);
  } else {
    Print(verdict);
  }
  return verdict.passed() ? ping::kPassed : ping::kFailed;
}

}  // namespace simverbs::tools::rping
