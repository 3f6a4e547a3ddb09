// The one table behind flags, option strings and scripts' options.
#include <algorithm>

#include "absl/strings/str_replace.h"
#include "options/setters.h"
#include "simverbs/text/words.h"

namespace simverbs::ping {
namespace {

using protocol::Config;
using protocol::Mode;

// clang-format off
const OptionSpec kEnds[] = {
  {"client", 'c', "", Scope::kEnd, "Be the client", Enable<&Options::client>},
  {"server", 's', "", Scope::kEnd, "Be the server", Enable<&Options::server>},
  {"addr", 'a', "ADDRESS", Scope::kEnd,
   "Connect to the server at this address, or as a server listen on it (default: all)",
   SetServerAddress<AF_UNSPEC>},
  {"addr6", 0, "ADDRESS", Scope::kEnd, "Like --addr, for an IPv6 address, which may end in %scope",
   SetServerAddress<AF_INET6>},
  {"port", 'p', "PORT", Scope::kEnd,
   "Use this port. With 0, a server takes any free one (default 7174)",
   [](Options& o, Value v) { return SetNumber(o.config.address.port, v, 0, 65535); }},
  {"source", 'I', "ADDRESS", Scope::kEnd, "Connect from this address",
   [](Options& o, Value v) { return SetAddress(o.config.source.emplace(), v, AF_UNSPEC); }},
  {"source-port", 0, "PORT", Scope::kEnd,
   "Connect from this port, which sets the flow label and so the ECMP path",
   [](Options& o, Value v) { return SetNumber(o.config.source_port, v, 1, 65535); }},
  {"device", 0, "NAME[:PORT]", Scope::kEnd, "Use this local NIC, in place of one of its addresses",
   SetDevice},
  {"tos", 0, "N", Scope::kEnd, "Set the IP type of service",
   [](Options& o, Value v) { return SetNumber(o.config.tos.emplace(), v, 0, 255); }},
  {"timeout", 0, "TIME", Scope::kEnd, "Give up any single wait after this long (default 10s)",
   [](Options& o, Value v) { return SetDuration(o.config.timeout, v); }},
  {"wait", 0, "TIME", Scope::kEnd, "Keep trying for this long until the server is there",
   [](Options& o, Value v) {
     o.has_wait = true;
     return SetDuration(o.config.wait, v, true);
   }},
};

const OptionSpec kPings[] = {
  {"count", 'C', "N", Scope::kEnd,
   "Stop after N pings. The default is 0, which is endless, or 10 on the simulator",
   [](Options& o, Value v) {
     o.has_count = true;
     return SetNumber(o.config.count, v, 0, 1'000'000'000'000'000);
   }},
  {"duration", 0, "TIME", Scope::kEnd, "Stop after this long",
   [](Options& o, Value v) { return SetDuration(o.config.duration, v); }},
  {"size", 'S', "BYTES", Scope::kEnd, "Send pings of this size (default 64)",
   [](Options& o, Value v) {
     o.has_size = true;
     return SetBytes(o.config.size, v, kMaxSize);
   }},
  {"validate", 'V', "", Scope::kEnd, "Check the data", Enable<&Config::validate>},
  {"verbose", 'v', "", Scope::kEnd, "Print each ping's data", Enable<&Options::verbose>},
  {"clients", 0, "N", Scope::kEnd, "Make N connections at once (default 1)",
   [](Options& o, Value v) { return SetNumber(o.config.clients, v, 1, 30'000); }},
  {"rlat", 0, "", Scope::kEnd, "Measure the latency of READs", SetMode<Mode::kReadLatency>},
  {"wlat", 0, "", Scope::kEnd, "Measure the latency of WRITEs", SetMode<Mode::kWriteLatency>},
  {"bw", 0, "", Scope::kEnd, "Measure the bandwidth of WRITEs", SetMode<Mode::kBandwidth>},
  {"duplex", 0, "", Scope::kEnd, "With --bw, write in both directions", Enable<&Config::duplex>},
  {"fr", 0, "", Scope::kEnd,
   "Bind and invalidate windows in a loop. Only the client takes this flag",
   SetMode<Mode::kFastRegister>},
  {"txdepth", 0, "N", Scope::kEnd, "Keep N requests in flight with --bw or --fr (default 64)",
   [](Options& o, Value v) {
     o.has_tx_depth = true;
     return SetNumber(o.config.tx_depth, v, 1, 65536);
   }},
  {"poll", 0, "", Scope::kEnd, "Spin on the completion queue instead of sleeping",
   Enable<&Config::poll>},
};

const OptionSpec kServing[] = {
  {"persistent", 'P', "", Scope::kEnd, "Keep serving, and take any number of clients at once",
   Enable<&Config::persistent>},
  {"any-mode", 0, "", Scope::kEnd, "Serve each client in the mode that it asks for",
   Enable<&Config::any_mode>},
  {"max-size", 0, "BYTES", Scope::kEnd, "Refuse pings that are larger than this (default 16M)",
   [](Options& o, Value v) { return SetBytes(o.config.max_size, v, kMaxSize); }},
  {"max-clients", 0, "N", Scope::kEnd, "Serve at most N clients at once (default 4096)",
   [](Options& o, Value v) { return SetNumber(o.config.max_clients, v, 1, 1'000'000); }},
  {"max-memory", 0, "BYTES", Scope::kEnd,
   "Use at most this much memory for the buffers of all clients (default 4G)",
   [](Options& o, Value v) { return SetBytes(o.config.max_memory, v, uint64_t{1} << 40); }},
};

const OptionSpec kMemory[] = {
  {"memory", 0, "host|cuda[:N]|device", Scope::kEnd,
   "Keep the data in host memory (the default), on a CUDA GPU, or on a modelled GPU", SetMemory},
  {"mem-mode", 0, "mr|dma|reg|mw", Scope::kEnd,
   "Use a region for each buffer (mr, the default), one region for all (dma), a type 2 window "
   "(reg) or a type 1 window (mw)", SetMemoryMode},
  {"server-inv", 0, "", Scope::kEnd,
   "Have the server's SENDs invalidate the client's rkey. This implies --mem-mode reg",
   Enable<&Config::server_invalidates>},
  {"read-inv", 0, "", Scope::kEnd, "Have the server follow each READ with a local invalidate",
   Enable<&Config::read_invalidates>},
  {"local-dma-lkey", 0, "", Scope::kEnd, "Use one key for all local buffers",
   Enable<&Config::one_local_key>},
  {"manual-qp", 'q', "", Scope::kEnd,
   "Move the queue pair through its states without the connection manager's help",
   Enable<&Config::manual_qp>},
};

const OptionSpec kChecks[] = {
  {"sizes", 0, "auto|LIST", Scope::kRun,
   "Run at each of these sizes, and find the smallest that fails",
   [](Options& o, Value v) { return SetSizes(o.sizes, v); }},
  {"max-latency", 0, "TIME", Scope::kRun, "Fail if any round takes longer than this",
   [](Options& o, Value v) { return SetDuration(o.max_latency.emplace(), v); }},
  {"min-bandwidth", 0, "RATE", Scope::kRun, "Fail if the rate is below this, such as 25Gb/s",
   [](Options& o, Value v) { return SetRate(o.min_bits_per_second.emplace(), v); }},
  {"max-retransmits", 0, "N", Scope::kRun, "Fail if the port retransmits more than N times",
   [](Options& o, Value v) { return SetNumber(o.max_retransmits.emplace(), v, 0, UINT64_MAX); }},
  {"list-devices", 0, "", Scope::kRun,
   "Show the ports with their hardware and addresses, and warn of what looks wrong",
   Enable<&Options::list_devices>},
};

const OptionSpec kCluster[] = {
  {"mesh", 0, "HOSTS", Scope::kRun, "Probe each other node of this hosts file, on each rail",
   [](Options& o, Value v) {
     o.mesh = v.text;
     return WhyNotAFileName(v.text);
   }},
  {"merge", 0, "FILE...", Scope::kRun,
   "Read the nodes' output, and name what is at fault. A file called - is stdin",
   Collect<&Options::merge>},
  {"strict", 0, "", Scope::kRun,
   "Also fail the mesh for a suspect, an outlier, an error counter or a missing line",
   Enable<&Options::strict>},
  {"rails", 0, "HEADINGS", Scope::kRun,
   "Take these columns of the hosts file as the rails, such as ib0,ib1",
   [](Options& o, Value v) {
     o.rails = v.text;
     return std::string(o.rails.empty() ? "expected headings, such as ib0,ib1" : "");
   }},
  {"topology", 0, "FILE", Scope::kRun, "Take the nodes' switches from this Slurm topology",
   [](Options& o, Value v) {
     o.topology = v.text;
     return WhyNotAFileName(v.text);
   }},
  {"cross-rail", 0, "", Scope::kRun, "Also probe from each rail to each other rail",
   Enable<&Options::cross_rail>},
  {"load", 0, "PATTERN", Scope::kRun,
   "Add timed rounds under load. The pattern is incast, permutation or all", SetLoad},
  {"every", 0, "TIME", Scope::kRun, "Keep probing, and start a round at this interval",
   [](Options& o, Value v) { return SetDuration(o.every.emplace(), v); }},
  {"outlier-latency", 0, "FACTOR", Scope::kRun,
   "Count a pair as an outlier if its ping takes this many times the typical one (default 3)",
   SetLatencyMargin},
  {"outlier-bandwidth", 0, "SHARE", Scope::kRun,
   "Count a pair as an outlier if it gets less than this share of the typical rate (default 75%)",
   SetBandwidthMargin},
};

const OptionSpec kOutput[] = {
  {"json", 0, "", Scope::kRun, "Print one JSON object, and nothing else", Enable<&Options::json>},
  {"html", 0, "FILE", Scope::kRun, "Write the run as one web page", SetPath<&OutputPaths::html>},
  {"junit", 0, "FILE", Scope::kRun, "Write the results of scripts or of a mesh as JUnit XML",
   SetPath<&OutputPaths::junit>},
  {"prometheus", 0, "FILE", Scope::kRun, "Write metrics for node_exporter's textfile collector",
   SetPath<&OutputPaths::prometheus>},
  {"interval", 0, "TIME", Scope::kRun, "Print a line for each period of this length",
   [](Options& o, Value v) { return SetDuration(o.interval, v); }},
  {"stats", 0, "", Scope::kRun,
   "Print krping's counters at the end. SIGUSR1 prints them at any time", Enable<&Options::stats>},
  {"stats-file", 0, "FILE", Scope::kRun,
   "Keep those counters in this file, which is replaced each second",
   SetPath<&OutputPaths::stats_file>},
  {"ready-file", 0, "FILE", Scope::kRun, "Write the port to this file once the server listens",
   SetPath<&OutputPaths::ready_file>},
  {"debug", 'd', "", Scope::kRun, "Log each step on stderr", Enable<&Options::debug>},
  {"help", 'h', "", Scope::kRun, "Print this help", Enable<&Options::help>},
  {"version", 0, "", Scope::kRun, "Print the version", Enable<&Options::version>},
};

const OptionSpec kSimulator[] = {
  {"backend", 0, "ibverbs|sim", Scope::kRun,
   "Run on real devices (ibverbs, the default) or on the simulator",
   [](Options& o, Value v) {
     return Choose(v, {"ibverbs", "sim"}, [&](size_t i) { o.simulated = i == 1; });
   }},
  {"seed", 0, "N", Scope::kWorld, "Choose among the possible orders of events (default 1)",
   [](Options& o, Value v) { return SetNumber(o.seed, v, 0, UINT64_MAX); }},
  {"sim-nic", 0, "[END=]NAME", Scope::kWorld,
   "Act as this adapter, at both ends or at one: generic, mlx5, irdma, bnxt, rxe or iwarp. With "
   "--explore, all tries each",
   [](Options& o, Value v) { return o.nics.Add(v.text, {"client", "server"}); }},
  {"sim-link", 0, "roce|ib", Scope::kWorld,
   "Give the hosts RoCE ports (the default) or InfiniBand ports",
   [](Options& o, Value v) {
     return Choose(v, {"roce", "ib", "infiniband"}, [&](size_t i) {
       o.host.link_layer = i == 0 ? LinkLayer::kEthernet : LinkLayer::kInfiniBand;
     });
   }},
  {"sim-mtu", 0, "BYTES", Scope::kWorld, "Set the ports' MTU (default 4096)", SetMtu},
  {"sim-latency", 0, "TIME", Scope::kWorld, "Set the links' latency (default 1us)",
   [](Options& o, Value v) { return SetDuration(o.host.latency, v, true); }},
  {"sim-bandwidth", 0, "RATE", Scope::kWorld, "Set the links' rate (default 100Gb/s)",
   [](Options& o, Value v) { return SetRate(o.host.bits_per_second, v); }},
  {"sim-switch", 0, "SETTINGS", Scope::kWorld,
   "Put switches with queues between the hosts, such as leaves=2,pfc=on,ecn=on",
   Collect<&Options::switch_settings>},
  {"sim-without", 0, "FEATURE", Scope::kWorld,
   "Take a feature away: windows, type1, type2, invalidation, atomics, srq, inline or gpu",
   RemoveCapability},
  {"sim-limit", 0, "NAME=N", Scope::kWorld,
   "Set a limit of the adapters, by a key of simverbs-run --limit such as qps, or the GPU's bar",
   SetLimit},
  {"sim-weak-order", 0, "", Scope::kWorld,
   "Let writes land in any order that the specification allows",
   [](Options& o, Value /*value*/) {
     o.host.weak_order = true;
     return std::string();
   }},
  {"rounds", 0, "N", Scope::kSimulatedRun,
   "With --every, run N rounds. By default they go on until the faults are over, and there are at"
   " least 3", [](Options& o, Value v) { return SetNumber(o.rounds.emplace(), v, 1, 100'000); }},
  {"trace", 0, "FILE", Scope::kSimulatedRun,
   "Write a line for each event. A file called - is stdout", SetPath<&OutputPaths::trace>},
  {"pcap", 0, "FILE", Scope::kSimulatedRun, "Write the packets as RoCE v2 frames",
   SetPath<&OutputPaths::pcap>},
};

const OptionSpec kFaults[] = {
  {"fault", 0, "RULE", Scope::kSimulatedRun,
   "Inject a fault, such as 'on client send 3: resize 12'. May be repeated",
   Collect<&Options::faults>},
  {"script", 0, "PATH...", Scope::kSimulatedRun,
   "Run these fault scripts, or all the scripts in these folders", Collect<&Options::scripts>},
  {"explore", 0, "all|N", Scope::kSimulatedRun,
   "Try every single fault, or N random mixes of faults", SetExplore},
  {"only", 0, "WORDS", Scope::kSimulatedRun, "Explore only these faults, ends, events or calls",
   Collect<&Options::only>},
  {"skip", 0, "WORDS", Scope::kSimulatedRun, "Explore all but these faults, ends, events or calls",
   Collect<&Options::skip>},
  {"jobs", 0, "N", Scope::kSimulatedRun, "Explore on N threads (default: one for each core)",
   [](Options& o, Value v) { return SetNumber(o.jobs, v, 0, 1024); }},
};

const OptionGroup kGroups[] = {
  {"The two ends", kEnds},
  {"Pings and test modes", kPings},
  {"Serving", kServing},
  {"Memory and queue pairs", kMemory},
  {"Checks", kChecks},
  {"Checking a cluster", kCluster},
  {"Output", kOutput},
  {"The simulator", kSimulator},
  {"Faults on the simulator", kFaults},
};
// clang-format on

}  // namespace

std::span<const OptionGroup> OptionGroups() { return kGroups; }

std::vector<const OptionSpec*> AllOptions() {
  std::vector<const OptionSpec*> all;
  for (const OptionGroup& group : kGroups) {
    for (const OptionSpec& spec : group.options) all.push_back(&spec);
  }
  return all;
}

const OptionSpec* FindOption(std::string_view name) {
  std::string plain = absl::StrReplaceAll(Lower(name), {{"_", "-"}});
  if (plain == "tx-depth") plain = "txdepth";
  for (const OptionGroup& group : kGroups) {
    const auto found = std::ranges::find(group.options, plain, &OptionSpec::name);
    if (found != group.options.end()) return &*found;
  }
  return nullptr;
}

}  // namespace simverbs::ping
