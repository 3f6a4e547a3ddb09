#include "mesh/commands.h"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <utility>

#include "mesh/metrics.h"

namespace simverbs::tools::rping {
namespace {

using namespace std::chrono_literals;

// Nodes may start a minute apart.
constexpr Duration kStartWait = 70s;
constexpr uint64_t kPingsPerSize = 4;
constexpr size_t kSmallPings = 4;
constexpr uint32_t kBandwidthSize = 64 << 10;
constexpr Duration kBandwidthTime = 500ms;
// The model has no noise, so a few messages give its rate.
constexpr uint64_t kSimulatedMessages = 16;

}  // namespace

mesh::Limits LimitsOf(const Options& options) {
  return {options.max_latency, options.min_bits_per_second, options.max_retransmits};
}

mesh::Settings MeshSettingsOf(const Options& options) {
  mesh::Settings settings{
      .ping = options.config, .limits = LimitsOf(options), .every = options.every};
  protocol::Config& ping = settings.ping;
  const bool measures_bandwidth = ping.mode == protocol::Mode::kBandwidth;
  ping.validate = true;
  if (measures_bandwidth) {
    protocol::Config& bandwidth = settings.bandwidth.emplace(ping);
    if (!options.has_size) bandwidth.size = kBandwidthSize;
    bandwidth.count =
        options.simulated && ping.duration == Duration::zero() ? kSimulatedMessages : 0;
    if (bandwidth.count == 0 && ping.duration == Duration::zero())
      bandwidth.duration = kBandwidthTime;
  }
  ping.mode = protocol::Mode::kPing;
  ping.duration = {};
  if (!options.has_count) ping.count = kPingsPerSize;
  if (!options.has_wait) ping.wait = std::min(kStartWait, options.every.value_or(kNever));
  ping.sizes = options.sizes;
  if (ping.sizes.empty() && options.has_size && !measures_bandwidth) ping.sizes = {ping.size};
  if (ping.sizes.empty()) {
    // Small pings give the latency, and one of each larger size shows whether it gets through.
    ping.sizes.assign(options.has_count ? 1 : kSmallPings, 64);
    ping.sizes.insert(ping.sizes.end(), {1024, 4096, 16384});
    if (!options.has_count) ping.count = 1;
  }
  ping.size = ping.sizes.back();
  return settings;
}

int ReportMesh(MeshVerdict& verdict, const Options& options, Files& files) {
  if (files.html() != nullptr) WriteHtml(verdict, *files.html());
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
  return verdict.passed() ? kPassed : kFailed;
}

}  // namespace simverbs::tools::rping
