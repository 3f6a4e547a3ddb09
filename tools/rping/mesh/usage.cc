#include "mesh/usage.h"

#include <algorithm>
#include <string>
#include <string_view>

namespace simverbs::tools::rping {
namespace {

constexpr std::string_view kForMerge[] = {
    "merge", "json", "html", "prometheus", "max-latency", "min-bandwidth", "max-retransmits"};
// A mesh chooses the roles, addresses and modes itself, and has its own output.
constexpr std::string_view kNotForMesh[] = {
    "client", "server",       "addr",  "addr6",   "source",   "verbose", "persistent", "clients",
    "rlat",   "wlat",         "fr",    "duplex",  "interval", "stats",   "stats-file", "ready-file",
    "debug",  "list-devices", "junit", "explore", "only",     "skip",    "jobs"};

std::string WhyNotForMerge(const Request& request) {
  for (const Setting& flag : request.flags) {
    if (std::ranges::count(kForMerge, flag.spec->name) == 0)
      return flag.origin + " does not go with --merge";
  }
  return "";
}

}  // namespace

std::string WhyNotForMesh(const Request& request, const Options& options) {
  if (options.mesh.empty() && options.merge.empty())
    return options.cross_rail || options.every ? "--cross-rail and --every need --mesh" : "";
  if (!request.strings.empty()) return "--mesh and --merge take flags, and no option strings";
  if (!options.merge.empty()) return WhyNotForMerge(request);
  for (const Setting& flag : request.flags) {
    if (std::ranges::count(kNotForMesh, flag.spec->name) != 0)
      return flag.origin + " does not go with --mesh";
  }
  const protocol::Config& config = options.config;
  const bool measures_bandwidth = config.mode == protocol::Mode::kBandwidth;
  if (options.has_count && config.count == 0)
    return "-C (--count): a mesh needs at least one ping of each size";
  if (config.address.port == 0)
    return "-p (--port): the nodes of a mesh must agree on a port from 1 to 65535";
  if (!measures_bandwidth && options.min_bits_per_second)
    return "--min-bandwidth needs --bw in a mesh";
  if (!measures_bandwidth && config.duration != Duration::zero())
    return "--duration is that of a mesh's bandwidth rounds, so it needs --bw";
  if (!options.simulated)
    return options.files.html.empty()
               ? ""
               : "--html goes with --merge, as one node knows only its own row";
  if (options.every || options.device) return "--every and --device are for a mesh on real devices";
  if (options.nics.names_hosts() || !options.nics.Sweep(LinkLayer::kEthernet).empty())
    return "--sim-nic: a mesh has one NIC profile for all of its nodes";
  if (options.json && options.files.trace == "-")
    return "--json has stdout to itself, so --trace needs a file";
  return WhyNotWith({options.nics.For("")}, options.host.link_layer, !options.files.pcap.empty());
}

}  // namespace simverbs::tools::rping
