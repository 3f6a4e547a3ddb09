// --mesh on the simulator: every node in one world, with a host for each NIC.
#include <algorithm>
#include <cstdio>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "mesh/commands.h"
#include "monitor.h"
#include "simverbs/errors.h"
#include "simverbs/sim/script.h"
#include "simverbs/sim/world.h"
#include "simverbs/text/words.h"

namespace simverbs::tools::rping {
namespace {

constexpr uint64_t kStepsPerTick = 1 << 16;
constexpr size_t kMaxSimulatedNics = 49'151;

// "n7/2", which a rule can name, and which answers to "n7" as well.
std::string HostNameOf(const std::string& node, size_t rail) {
  return node + "/" + std::to_string(rail);
}

absl::StatusOr<std::vector<sim::Rule>> ReadMeshRules(const Options& options,
                                                     const std::vector<mesh::HostsLine>& lines) {
  std::vector<std::string> names;
  for (const mesh::HostsLine& line : lines) {
    names.push_back(line.name);
    for (size_t rail = 0; rail < line.rails.size(); ++rail)
      names.push_back(HostNameOf(line.name, rail));
  }
  const sim::Dialect dialect{.hosts = {names.begin(), names.end()}};
  std::vector<sim::Rule> rules;
  const auto add = [&](const sim::Script& script, const std::string& origin) {
    rules.insert(rules.end(), script.rules.begin(), script.rules.end());
    if (script.seed || script.nic)
      return absl::InvalidArgumentError(origin + ": give a mesh its seed and NIC as flags");
    return script.error ? absl::InvalidArgumentError(ToString(*script.error, origin))
                        : absl::OkStatus();
  };
  for (const std::string& path : options.scripts)
    SIMVERBS_RETURN_IF_ERROR(add(sim::ReadScript(path, dialect), path));
  for (const std::string& fault : options.faults)
    SIMVERBS_RETURN_IF_ERROR(add(sim::ParseScript(fault, dialect), "--fault " + Quote(fault)));
  if (rules.size() > sim::kMaxRules)
    return absl::InvalidArgumentError("the rules together are over the limit of 10,000");

  // These two strike a node's one process, and so all of its rails.
  for (sim::Rule& rule : rules) {
    if (rule.effect != sim::Effect::kCrash && rule.effect != sim::Effect::kPause) continue;
    const std::string name = rule.target.empty() ? rule.host : rule.target;
    const bool is_node = std::ranges::count(lines, name, &mesh::HostsLine::name) != 0;
    rule.target = is_node ? name : name.substr(0, name.rfind('/'));
  }
  return rules;
}

// The simulator looks no name up, so a file with any has the simulator's own addresses throughout.
bool HasOnlyAddresses(const std::vector<mesh::HostsLine>& lines) {
  return std::ranges::all_of(lines, [](const mesh::HostsLine& line) {
    return std::ranges::all_of(
        line.rails, [](const std::string& word) { return SocketAddress::Parse(word).has_value(); });
  });
}

// A word of digits and dots is a mistyped address.
bool CouldBeHostName(const std::string& word) {
  return word.find_first_not_of("0123456789.") != std::string::npos &&
         word.find_first_of(":/") == std::string::npos;
}

class SimulatedMesh {
 public:
  explicit SimulatedMesh(const Options& options)
      : options_(options), settings_(MeshSettingsOf(options)), world_(options.seed) {
    world_.WatchBuffers(false);
  }

  absl::Status Build() {
    std::vector<mesh::HostsLine> lines;
    SIMVERBS_ASSIGN_OR_RETURN(lines, mesh::ReadHosts(options_.mesh));
    if (lines.size() * lines[0].rails.size() > kMaxSimulatedNics)
      return absl::InvalidArgumentError(options_.mesh +
                                        ": the simulator has a limit of 49,151 NICs");
    const bool own_addresses = HasOnlyAddresses(lines);
    const auto add_host = [&](const std::string& word,
                              mesh::Nic nic) -> std::optional<SocketAddress> {
      const std::optional<SocketAddress> address = SocketAddress::Parse(word);
      if (!address && !CouldBeHostName(word)) return std::nullopt;
      sim::HostConfig config = options_.host;
      config.name = HostNameOf(lines[nic.node].name, nic.rail);
      config.device = "sim" + std::to_string(nic.rail);
      config.nic = options_.nics.For(config.name);
      if (own_addresses) config.addresses = {*address};
      hosts_.push_back(&world_.AddHost(std::move(config)));
      return own_addresses ? address : world_.AddressOf(*hosts_.back(), 0);
    };
    SIMVERBS_ASSIGN_OR_RETURN(
        cluster_, mesh::Cluster::Make(lines, options_.mesh, options_.cross_rail, add_host));
    std::vector<sim::Rule> rules;
    SIMVERBS_ASSIGN_OR_RETURN(rules, ReadMeshRules(options_, lines));
    for (const sim::Rule& rule : rules) SIMVERBS_RETURN_IF_ERROR(world_.Inject(rule));
    return absl::OkStatus();
  }

  int Run(Files& files) {
    if (files.trace() != nullptr) world_.TraceTo(*files.trace());
    if (files.pcap() != nullptr) world_.CaptureTo(*files.pcap());
    for (uint32_t node = 0; node < cluster_.shape().nodes; ++node) Spawn(node);
    ProgressLine progress;
    sim::RunResult result = sim::RunResult::kRunning;
    while (result == sim::RunResult::kRunning && !StopRequested()) {
      result = world_.RunSteps(kStepsPerTick);
      progress.ShowCount(pairs_, cluster_.shape().pairs(), "pairs");
    }
    progress.Clear();
    if (StopRequested()) {
      std::fputs("rping: interrupted, so the mesh has no verdict\n", stderr);
      return kFailed;
    }

    table_.Finish();
    MeshVerdict verdict(table_, true);
    if (result != sim::RunResult::kDone)
      verdict.problems.push_back("deadlock: " + world_.WhoWaits());
    for (const sim::Rule& rule : world_.UnfiredRules())
      verdict.problems.push_back("the rule '" + ToString(rule) + "' never fired");
    return ReportMesh(verdict, options_, files);
  }

 private:
  void Spawn(uint32_t index) {
    const uint32_t rails = cluster_.shape().rails;
    const std::span<Backend* const> hosts = std::span(hosts_).subspan(size_t{index} * rails, rails);
    table_.Expect(cluster_.shape(), index, cluster_.name(index));
    mesh::Node& node =
        nodes_.emplace_back(cluster_, index, settings_, hosts, [this](const mesh::Line& line) {
          table_.Add(line);
          if (std::holds_alternative<mesh::PairResult>(line.what)) ++pairs_;
        });
    node.on_change = [this, hosts] {
      for (Backend* host : hosts) world_.Wake(*host);
    };
    for (uint32_t rail = 0; rail < rails; ++rail) world_.Spawn(*hosts[rail], node.task(rail));
  }

  const Options& options_;
  const mesh::Settings settings_;
  mesh::Cluster cluster_;
  mesh::Table table_{{}};
  uint64_t pairs_ = 0;
  sim::World world_;
  std::vector<Backend*> hosts_;
  std::deque<mesh::Node> nodes_;
};

}  // namespace

absl::StatusOr<int> RunSimulatedMesh(const Plan& plan) {
  const Options& options = plan.options;
  // The world writes to these until its end.
  Files files;
  SimulatedMesh mesh(options);
  SIMVERBS_RETURN_IF_ERROR(mesh.Build());
  std::vector<std::string> inputs = options.scripts;
  inputs.push_back(options.mesh);
  SIMVERBS_RETURN_IF_ERROR(files.Open(options.files, inputs));
  CatchSignals();
  return mesh.Run(files);
}

}  // namespace simverbs::tools::rping
