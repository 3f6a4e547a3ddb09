#include "dropouts.h"

#include <algorithm>
#include <map>
#include <set>

#include "blame.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/mesh/load_summary.h"

namespace simverbs::mesh {
namespace {

bool HasToldOfTheLastStep(const Table& table, uint32_t node) {
  if (table.loads().empty()) return true;
  const auto next = table.loads().lower_bound({table.last_step(), Nic{node, 0}});
  return next != table.loads().end() && next->first.second.node == node;
}

// The most that any NIC of each rail took in a step, or the link rate if none took anything.
std::vector<double> BestRates(const Table& table) {
  std::vector<double> best(table.shape().rails);
  for (const Intake& intake : table.intakes())
    best[intake.nic.rail] = std::max(best[intake.nic.rail], intake.gbps());
  for (uint32_t rail = 0; rail < best.size(); ++rail) {
    if (best[rail] == 0) best[rail] = table.link_gbps(rail);
  }
  return best;
}

// Whether a sound target answers in a step of that length, if it can take `gbps`.
bool IsLongEnough(const Table& table, const LoadResult& flow, double gbps) {
  // The switches' buffers may still hold so much of the step before.
  constexpr double kGigabitsInBuffers = 0.3;
  constexpr double kWritesOfAConnection = 3;
  constexpr double kPingsToConnect = 100;
  const double gigabits_to_write =
      kWritesOfAConnection * 8e-9 * static_cast<double>(UnfinishedBytes(table, flow));
  return flow.seconds > table.longest_standstill_seconds() &&
         flow.seconds > kPingsToConnect * 1e-6 * table.latency(*flow.to, *flow.to).typical &&
         std::max(gbps, table.link_gbps(flow.to->rail)) * flow.seconds > kGigabitsInBuffers &&
         gbps * flow.seconds > gigabits_to_write;
}

// An incast that overflows a buffer can keep a sound NIC's flow from connecting. Retransmissions
// without a NAK may be those of an old connection.
bool MayHaveOverflowed(const Table& table, const Intake& intake) {
  return std::ranges::any_of(intake.senders, [&](Nic sender) {
    const LoadResult& flow = table.loads().at({intake.step, sender});
    if (flow.was_unanswered) return false;
    return flow.gbps == 0 || ValueOf(flow.counters, Signal::kSequenceNaks) != 0 ||
           (flow.was_stuck && ValueOf(flow.counters, Signal::kRetransmissions) != 0);
  });
}

// It resent packets without a NAK, or its NIC has no counter that would show that.
bool MayHaveTimedOut(const Table& table, Nic sender, const LoadResult& flow) {
  const auto port = table.ports().find(sender);
  if (port != table.ports().end() && !port->second.counters.counts_retransmissions) return true;
  return ValueOf(flow.counters, Signal::kRetransmissions) != 0 &&
         ValueOf(flow.counters, Signal::kSequenceNaks) == 0;
}

}  // namespace

bool FellSilent(const Table& table, uint32_t node) {
  const NodeRecord& record = table.node(node);
  if (record.ended || record.interrupted) return false;
  return !table.HasToldOfAllItsPairs(node) || !HasToldOfTheLastStep(table, node);
}

double SecondsOfStandstill(const Table& table, uint32_t node) {
  double seconds = 0;
  for (auto port = table.ports().lower_bound({node, 0});
       port != table.ports().end() && port->first.node == node; ++port)
    seconds = std::max(seconds, port->second.standstill_seconds);
  return seconds > table.longest_standstill_seconds() ? seconds : 0;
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

IdleFlows FindIdleFlows(const Table& table) {
  // After such a step, even a flow that congestion control has slowed has the time to drain.
  constexpr double kSecondsToDrain = 2;
  std::set<Nic> writers;
  for (const auto& [key, load] : table.loads()) {
    if (load.gbps != 0) writers.insert(key.second);
  }
  const std::vector<double> best_gbps = BestRates(table);
  IdleFlows flows;
  for (const Intake& intake : table.intakes()) {
    if (FellSilent(table, intake.nic.node)) continue;
    const bool was_full = intake.gbps() != 0 && IsAGoodRateFor(table, intake.nic, intake.gbps());
    const bool may_have_overflowed = MayHaveOverflowed(table, intake);
    for (const Nic sender : intake.senders) {
      const LoadResult& flow = table.loads().at({intake.step, sender});
      if (table.at(sender, intake.nic).state == PairState::kFailed) continue;
      const bool is_long_enough = IsLongEnough(table, flow, best_gbps[sender.rail]);
      if (flow.gbps != 0) {
        if (flow.was_stuck && is_long_enough && flow.seconds >= kSecondsToDrain &&
            MayHaveTimedOut(table, sender, flow))
          flows.stalled.push_back({sender, intake.nic, &flow});
      } else if (flow.was_unanswered && is_long_enough && !may_have_overflowed) {
        flows.stopped.push_back({sender, intake.nic, &flow});
        flows.outage_steps.Add(flow.step, sender.rail);
      } else if (!was_full || !writers.contains(sender)) {
        flows.doubtful.push_back({sender, intake.nic, &flow});
      }
    }
  }
  return flows;
}

}  // namespace simverbs::mesh
