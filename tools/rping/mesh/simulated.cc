// --mesh on the simulator: every node in one world, with a host for each NIC.
#include <algorithm>
#include <cstdio>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "mesh/commands.h"
#include "mesh/switches.h"
#include "monitor.h"
#include "simverbs/core/nic_profile.h"
#include "simverbs/errors.h"
#include "simverbs/faults/traits.h"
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

absl::StatusOr<std::vector<sim::Rule>> ReadMeshRules(const Plan& plan,
                                                     const std::vector<mesh::HostsLine>& lines) {
  const Options& options = plan.options;
  const std::vector<std::string> parts = NamesOfParts(plan.switches);
  std::vector<std::string> names = parts;
  for (const mesh::HostsLine& line : lines) {
    names.push_back(line.name);
    for (size_t rail = 0; rail < line.rails.size(); ++rail)
      names.push_back(HostNameOf(line.name, rail));
  }
  const sim::Dialect dialect{.hosts = {names.begin(), names.end()}, .has_switches = true};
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
  if (const std::string why = WhyNotOn(plan.switches, rules, names, "--sim-switch"); !why.empty())
    return absl::InvalidArgumentError(why);

  // These two strike a node's one process, and so all of its rails.
  for (sim::Rule& rule : rules) {
    if (rule.effect != sim::Effect::kCrash && rule.effect != sim::Effect::kPause) continue;
    const std::string name = rule.target.empty() ? rule.host : rule.target;
    const bool is_whole = std::ranges::count(lines, name, &mesh::HostsLine::name) != 0 ||
                          std::ranges::count(parts, name) != 0;
    rule.target = is_whole ? name : name.substr(0, name.rfind('/'));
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

// One more than it takes for the last fault with a time to be over.
uint64_t RoundsFor(const std::vector<sim::Rule>& rules, Duration every) {
  Time last{};
  for (const sim::Rule& rule : rules) last = std::max(last, rule.at + rule.duration);
  return std::clamp<uint64_t>(static_cast<uint64_t>(last / every) + 2, 3, 1000);
}

// With thousands of connections at once, nearly every event misses the processor's caches. So a
// large mesh takes longer in virtual time, and has only a few dozen under way.
Duration PaceFor(size_t nics) {
  constexpr size_t kMostAtOnce = 64;
  if (nics <= kMostAtOnce) return {};
  return std::min<Duration>(std::chrono::microseconds(6) * nics, std::chrono::milliseconds(50));
}

class SimulatedMesh {
 public:
  explicit SimulatedMesh(Plan plan)
      : plan_(std::move(plan)),
        options_(plan_.options),
        table_({}, MarginsOf(options_)),
        world_(options_.seed) {
    world_.WatchBuffers(false);
  }

  absl::Status Build(const mesh::HostsFile& file) {
    file_ = file;
    if (file_.lines.size() * file_.lines[0].rails.size() > kMaxSimulatedNics)
      return absl::InvalidArgumentError(options_.mesh +
                                        ": the simulator has a limit of 49,151 NICs");
    SIMVERBS_ASSIGN_OR_RETURN(plan_.switches, PlaceOnSwitches(options_, file_));
    if (plan_.switches) SIMVERBS_RETURN_IF_ERROR(world_.UseSwitches(*plan_.switches));
    const bool own_addresses = HasOnlyAddresses(file_.lines);
    const auto add_host = [&](const std::string& word, mesh::Nic nic) {
      return AddHost(word, nic, own_addresses);
    };
    SIMVERBS_ASSIGN_OR_RETURN(cluster_, mesh::Cluster::Make(file_, options_.cross_rail, add_host));
    std::vector<sim::Rule> rules;
    SIMVERBS_ASSIGN_OR_RETURN(rules, ReadMeshRules(plan_, file_.lines));
    for (const sim::Rule& rule : rules) SIMVERBS_RETURN_IF_ERROR(world_.Inject(rule));

    settings_ = MeshSettingsOf(plan_);
    settings_.clock = [this] { return std::chrono::duration<double>(world_.Now()).count(); };
    settings_.rounds =
        options_.every ? options_.rounds.value_or(RoundsFor(rules, *options_.every)) : 1;
    settings_.pace = PaceFor(hosts_.size());
    if (!verbs_take_time_) settings_.quiet_time = {};
    table_.Expect(cluster_);
    return absl::OkStatus();
  }

  int Run(Files& files) {
    if (files.trace() != nullptr) world_.TraceTo(*files.trace());
    if (files.pcap() != nullptr) world_.CaptureTo(*files.pcap());
    if (files.html() != nullptr && (options_.incast || options_.permutation)) world_.StartCharts();
    for (uint32_t node = 0; node < cluster_.shape().nodes; ++node) Spawn(node);
    ProgressLine progress;
    sim::RunResult result = sim::RunResult::kRunning;
    while (result == sim::RunResult::kRunning && !StopRequested()) {
      result = world_.RunSteps(kStepsPerTick);
      if (progress.due()) progress.Show(ProgressText());
      progress.Log("rping: " + ProgressText());
    }
    progress.Clear();
    if (StopRequested()) {
      std::fputs("rping: interrupted, so the mesh has no verdict\n", stderr);
      return kFailed;
    }

    table_.Finish();
    MeshVerdict verdict(table_, plan_, 0);
    verdict.warnings.insert(verdict.warnings.end(), file_.warnings.begin(), file_.warnings.end());
    verdict.charts = world_.HtmlCharts();
    // Standing probes serve for ever, so their world ends with nothing left to happen.
    if (result != sim::RunResult::kDone && !options_.every)
      verdict.problems.push_back("deadlock: " + world_.WhoWaits());
    for (const std::string& cycle : world_.PfcDeadlocks()) verdict.problems.push_back(cycle);
    for (const sim::Rule& rule : world_.UnfiredRules())
      verdict.problems.push_back("the rule '" + ToString(rule) + "' never fired");
    return ReportMesh(verdict, options_, files);
  }

 private:
  std::optional<SocketAddress> AddHost(const std::string& word, mesh::Nic nic, bool own_addresses) {
    const mesh::HostsLine& line = file_.lines[nic.node];
    const std::optional<SocketAddress> address = SocketAddress::Parse(word);
    sim::HostConfig config = options_.host;
    config.name = HostNameOf(line.name, nic.rail);
    config.device = "sim" + std::to_string(nic.rail);
    config.nic = options_.nics.For(config.name);
    verbs_take_time_ |= sim::ProfileOf(config.nic).control_verb_time != Duration::zero();
    if (own_addresses) config.addresses = {*address};
    if (!line.switches.empty()) config.switch_name = line.switches[nic.rail];
    hosts_.push_back(&world_.AddHost(std::move(config)));
    // No resolver knows a name in that domain (RFC 6761).
    if (Lower(word).ends_with(".invalid")) return std::nullopt;
    return own_addresses ? address : world_.AddressOf(*hosts_.back(), 0);
  }

  std::string ProgressText() const {
    return absl::StrFormat(
        "%u of %u pairs%s", table_.probes(), cluster_.shape().pairs() * settings_.rounds,
        table_.loads().empty() ? ""
                               : absl::StrFormat(", and step %u of the load",
                                                 table_.loads().rbegin()->first.first + 1));
  }

  void Spawn(uint32_t index) {
    const auto host_of = [&](uint32_t rail) -> Backend& {
      return *hosts_[size_t{index} * cluster_.shape().rails + rail];
    };
    const mesh::Node& node = nodes_.emplace_back(
        cluster_, index, settings_, host_of, [this](const mesh::Line& line) { table_.Add(line); });
    for (const mesh::Worker& worker : node.workers()) {
      // A simulated step of the load is too short to pay for its hundred connections.
      if (worker.duty == mesh::Duty::kLoading) {
        world_.Spawn(*worker.backend, *worker.task);
      } else {
        world_.SpawnThread(*worker.backend, *worker.task);
      }
    }
  }

  Plan plan_;
  const Options& options_;
  mesh::HostsFile file_;
  mesh::Settings settings_;
  mesh::Cluster cluster_;
  mesh::Table table_;
  sim::World world_;
  std::vector<Backend*> hosts_;
  bool verbs_take_time_ = false;
  std::deque<mesh::Node> nodes_;
};

}  // namespace

absl::StatusOr<int> RunSimulatedMesh(const Plan& plan, const MeshInputs& inputs) {
  const Options& options = plan.options;
  // The world writes to these until its end.
  Files files;
  SimulatedMesh mesh(plan);
  SIMVERBS_RETURN_IF_ERROR(mesh.Build(inputs.hosts));
  SIMVERBS_RETURN_IF_ERROR(files.Open(options.files, inputs.paths));
  CatchSignals();
  return mesh.Run(files);
}

}  // namespace simverbs::tools::rping
