#include "simverbs/mesh/simulated_mesh.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"
#include "rules.h"
#include "simverbs/core/nic_profile.h"
#include "simverbs/errors.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh {
namespace {

constexpr uint64_t kStepsPerTick = 1 << 16;
constexpr size_t kMaxSimulatedNics = 49'151;

// The simulator looks no name up, so a file with any has the simulator's own addresses throughout.
bool HasOnlyAddresses(const std::vector<HostsLine>& lines) {
  return std::ranges::all_of(lines, [](const HostsLine& line) {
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

}  // namespace

SimulatedMesh::SimulatedMesh(SimulationOptions options, HostsFile hosts,
                             std::optional<sim::SwitchConfig> switches, Settings settings)
    : options_(std::move(options)),
      file_(std::move(hosts)),
      switches_(std::move(switches)),
      settings_(std::move(settings)),
      table_({}, options_.margins),
      world_(options_.seed) {
  world_.WatchBuffers(false);
}

absl::Status SimulatedMesh::Build() {
  if (file_.lines.size() * file_.lines[0].rails.size() > kMaxSimulatedNics)
    return absl::InvalidArgumentError(file_.path + ": the simulator has a limit of 49,151 NICs");
  if (switches_) SIMVERBS_RETURN_IF_ERROR(world_.UseSwitches(*switches_));
  const bool own_addresses = HasOnlyAddresses(file_.lines);
  const auto add_host = [&](const std::string& word, Nic nic) {
    return AddHost(word, nic, own_addresses);
  };
  SIMVERBS_ASSIGN_OR_RETURN(cluster_, Cluster::Make(file_, options_.cross_rail, add_host));
  std::vector<sim::Rule> rules;
  SIMVERBS_ASSIGN_OR_RETURN(rules, ReadRules(options_, switches_, file_.lines));
  for (const sim::Rule& rule : rules) SIMVERBS_RETURN_IF_ERROR(world_.Inject(rule));

  // A line with the time 0 would count as having none.
  settings_.clock = [this] {
    return std::chrono::duration<double>(std::max(world_.Now(), Time(1))).count();
  };
  settings_.rounds =
      settings_.every ? options_.rounds.value_or(RoundsFor(rules, *settings_.every)) : 1;
  settings_.pace = PaceFor(hosts_.size());
  if (!verbs_take_time_) settings_.quiet_time = {};
  table_.Expect(cluster_);
  return absl::OkStatus();
}

void SimulatedMesh::Start() {
  for (uint32_t node = 0; node < cluster_.shape().nodes; ++node) Spawn(node);
}

bool SimulatedMesh::RunSome() {
  result_ = world_.RunSteps(kStepsPerTick);
  return result_ == sim::RunResult::kRunning;
}

Verdict SimulatedMesh::Finish(const VerdictOptions& options) {
  table_.Finish();
  Verdict verdict(table_, options, 0);
  verdict.warnings.insert(verdict.warnings.end(), file_.warnings.begin(), file_.warnings.end());
  verdict.charts = world_.HtmlCharts();
  // Standing probes serve for ever, so their world ends with nothing left to happen.
  if (result_ != sim::RunResult::kDone && !settings_.every)
    verdict.problems.push_back("deadlock: " + world_.WhoWaits());
  for (const std::string& cycle : world_.PfcDeadlocks()) verdict.problems.push_back(cycle);
  for (const sim::Rule& rule : world_.UnfiredRules())
    verdict.problems.push_back("the rule '" + ToString(rule) + "' never fired");
  return verdict;
}

std::optional<SocketAddress> SimulatedMesh::AddHost(const std::string& word, Nic nic,
                                                    bool own_addresses) {
  const HostsLine& line = file_.lines[nic.node];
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

std::string SimulatedMesh::ProgressText() const {
  return absl::StrFormat(
      "%u of %u pairs%s", table_.probes(), cluster_.shape().pairs() * settings_.rounds,
      table_.loads().empty()
          ? ""
          : absl::StrFormat(", and step %u of the load", table_.loads().rbegin()->first.first + 1));
}

void SimulatedMesh::Spawn(uint32_t index) {
  const auto host_of = [&](uint32_t rail) -> Backend& {
    return *hosts_[size_t{index} * cluster_.shape().rails + rail];
  };
  const Node& node = nodes_.emplace_back(cluster_, index, settings_, host_of,
                                         [this](const Line& line) { table_.Add(line); });
  for (const Worker& worker : node.workers()) {
    // A simulated step of the load is too short to pay for its hundred connections.
    if (worker.duty == Duty::kLoading) {
      world_.Spawn(*worker.backend, *worker.task);
    } else {
      world_.SpawnThread(*worker.backend, *worker.task);
    }
  }
}

}  // namespace simverbs::mesh
