// A whole mesh on the simulator: every node in one world, with a host for each NIC. Use it on one
// thread.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "simverbs/mesh/node.h"
#include "simverbs/mesh/verdict.h"
#include "simverbs/output/nic_choice.h"
#include "simverbs/sim/switch.h"
#include "simverbs/sim/world.h"

namespace simverbs::mesh {

struct SimulationOptions {
  uint64_t seed = 1;
  sim::HostConfig host{};
  NicChoice nics{};
  std::vector<std::string> switch_settings{};  // Valid ones, as --sim-switch takes them.
  bool has_load = false;
  bool cross_rail = false;
  // With Settings::every. Without a number, the rounds go on until the faults are over.
  std::optional<uint64_t> rounds{};
  std::vector<std::string> scripts{};  // The paths of files with rules.
  std::vector<std::string> faults{};   // Rules as text.
  Margins margins{};
};

// The leaves are those that the file names. If it names none, its nodes fill those of the settings,
// and are given their names. Unless the settings say otherwise, each uplink can carry all of a
// leaf's NICs. Nothing for the ideal fabric, which is what a mesh has without switch=, settings or
// a load.
absl::StatusOr<std::optional<sim::SwitchConfig>> PlaceOnSwitches(const SimulationOptions& options,
                                                                 HostsFile& hosts);

class SimulatedMesh {
 public:
  // `hosts` and `switches` are as PlaceOnSwitches has left them.
  SimulatedMesh(SimulationOptions options, HostsFile hosts,
                std::optional<sim::SwitchConfig> switches, Settings settings);

  // Adds the hosts and the rules. It fails for a mesh that is too large, or a rule that is wrong.
  absl::Status Build();
  // For a trace, a capture or charts, between Build and Start.
  sim::World& world() { return world_; }
  void Start();
  // Runs for some milliseconds of real time. False once the mesh is over.
  bool RunSome();
  // "40 of 112 pairs".
  std::string ProgressText() const;
  // Call it once, when the mesh is over. The verdict refers to this object.
  Verdict Finish(const VerdictOptions& options);

 private:
  std::optional<SocketAddress> AddHost(const std::string& word, Nic nic, bool own_addresses);
  void Spawn(uint32_t index);

  const SimulationOptions options_;
  const HostsFile file_;
  const std::optional<sim::SwitchConfig> switches_;
  Settings settings_;
  Cluster cluster_;
  Table table_;
  sim::World world_;
  sim::RunResult result_ = sim::RunResult::kRunning;
  std::vector<Backend*> hosts_;
  bool verbs_take_time_ = false;
  std::deque<Node> nodes_;
};

}  // namespace simverbs::mesh
