#include "dropouts.h"

#include <map>
#include <set>

#include "blame.h"
#include "simverbs/mesh/load_summary.h"

namespace simverbs::mesh {
namespace {

bool HasToldOfTheLastStep(const Table& table, uint32_t node) {
  if (table.loads().empty()) return true;
  const uint32_t last_step = table.loads().rbegin()->first.first;
  const auto next = table.loads().lower_bound({last_step, Nic{node, 0}});
  return next != table.loads().end() && next->first.second.node == node;
}

}  // namespace

bool FellSilent(const Table& table, uint32_t node) {
  const NodeRecord& record = table.node(node);
  if (record.ended || record.interrupted) return false;
  return record.pairs_reported < table.shape().pairs() / table.shape().nodes ||
         !HasToldOfTheLastStep(table, node);
}

std::set<Nic> CutOffNics(const Table& table) {
  if (table.loads().empty()) return {};
  std::map<Nic, std::set<Nic>> lost_peers;
  table.ForEach([&](Nic from, Nic to, const Cell& cell) {
    if (!table.WasCutOff(cell)) return;
    lost_peers[from].insert(to);
    lost_peers[to].insert(from);
  });
  std::set<Nic> nics;
  for (const auto& [nic, peers] : lost_peers) {
    if (peers.size() > PeersToNameANode(table.shape())) nics.insert(nic);
  }
  return nics;
}

std::vector<IdleFlow> IdleFlows(const Table& table) {
  std::set<Nic> writers;
  for (const auto& [key, load] : table.loads()) {
    if (load.gbps != 0) writers.insert(key.second);
  }
  std::vector<IdleFlow> flows;
  for (const Intake& intake : table.intakes()) {
    if (FellSilent(table, intake.nic.node)) continue;
    const bool was_full = intake.gbps() != 0 && IsAGoodRateFor(table, intake.nic, intake.gbps());
    for (const Nic sender : intake.senders) {
      const LoadResult& flow = table.loads().at({intake.step, sender});
      if (flow.gbps != 0 || table.at(sender, intake.nic).state == PairState::kFailed) continue;
      // An incast that fills its target's link can keep a sound NIC's flow from connecting.
      if (was_full && writers.contains(sender)) continue;
      flows.push_back({sender, intake.nic, flow.seconds});
    }
  }
  return flows;
}

}  // namespace simverbs::mesh
