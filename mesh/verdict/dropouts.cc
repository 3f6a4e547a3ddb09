#include "dropouts.h"

#include <algorithm>
#include <map>

#include "blame.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/mesh/load_summary.h"

namespace simverbs::mesh {
namespace {

// In a shorter step, a sound NIC's flow may lose its first packets or still be connecting.
constexpr double kSecondsOfALongStep = 0.5;

bool HasToldOfTheLastStep(const Table& table, uint32_t node) {
  if (table.loads().empty()) return true;
  const uint32_t last_step = table.loads().rbegin()->first.first;
  const auto next = table.loads().lower_bound({last_step, Nic{node, 0}});
  return next != table.loads().end() && next->first.second.node == node;
}

// For each NIC, how many steps there were up to the last in which anything reached it, or in
// which the fabric held it up.
std::map<Nic, uint32_t> StepsAtWork(const Table& table) {
  std::map<Nic, uint32_t> steps;
  for (const auto& [key, load] : table.loads()) {
    for (const Signal sign : {Signal::kLostToIt, Signal::kSequenceNaks, Signal::kTransmitWaits}) {
      if (ValueOf(load.counters, sign) != 0) steps[key.second] = load.step + 1;
    }
    if (!load.to || (load.gbps == 0 && load.max_ping_us == 0)) continue;
    steps[key.second] = load.step + 1;
    steps[*load.to] = load.step + 1;
  }
  return steps;
}

}  // namespace

bool FellSilent(const Table& table, uint32_t node) {
  const NodeRecord& record = table.node(node);
  if (record.ended || record.interrupted) return false;
  return record.pairs_reported < table.shape().pairs() / table.shape().nodes ||
         !HasToldOfTheLastStep(table, node);
}

std::set<Nic> CutOffNics(const Table& table) {
  std::map<Nic, uint32_t> steps_at_work = StepsAtWork(table);
  std::map<Nic, std::set<Nic>> working_peers;
  for (const auto& [key, load] : table.loads()) {
    if (!load.to) continue;
    const bool sender_has_stopped = steps_at_work[key.second] <= load.step;
    const bool target_has_stopped = steps_at_work[*load.to] <= load.step;
    if (sender_has_stopped && !target_has_stopped && load.seconds >= kSecondsOfALongStep)
      working_peers[key.second].insert(*load.to);
    if (target_has_stopped && !sender_has_stopped) working_peers[*load.to].insert(key.second);
  }
  std::set<Nic> nics;
  for (const auto& [nic, peers] : working_peers) {
    if (peers.size() >= PeersToNameANode(table.shape()) && !FellSilent(table, nic.node))
      nics.insert(nic);
  }
  return nics;
}

std::set<Nic> NicsThatMissedSteps(const Table& table) {
  // A NIC also takes a step as missed if its target has left.
  for (uint32_t node = 0; node < table.shape().nodes; ++node) {
    if (table.node(node).spoke && FellSilent(table, node)) return {};
  }
  std::set<Nic> nics;
  for (const auto& [key, load] : table.loads()) {
    if (load.was_missed) nics.insert(key.second);
  }
  return nics;
}

std::vector<IdleFlow> IdleFlows(const Table& table) {
  const std::set<Nic> cut_off = CutOffNics(table);
  const auto has_dropped_out = [&](Nic nic) {
    return cut_off.contains(nic) || FellSilent(table, nic.node);
  };
  std::map<Nic, uint32_t> steps_at_work = StepsAtWork(table);
  std::vector<IdleFlow> flows;
  for (const Intake& intake : table.intakes()) {
    const bool was_full = intake.gbps() != 0 && IsAGoodRateFor(table, intake.nic, intake.gbps());
    for (const Nic sender : intake.senders) {
      const LoadResult& flow = table.loads().at({intake.step, sender});
      if (flow.gbps != 0 || has_dropped_out(sender) || has_dropped_out(intake.nic)) continue;
      // An incast that fills its target's link can keep a flow from connecting. Its NIC is sound if
      // it was at work in the step before, or in a later one.
      if (was_full && steps_at_work[sender] >= std::max(intake.step, 1U)) continue;
      flows.push_back({sender, intake.nic, flow.seconds});
    }
  }
  return flows;
}

}  // namespace simverbs::mesh
