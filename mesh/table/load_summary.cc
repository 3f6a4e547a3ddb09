#include "simverbs/mesh/load_summary.h"

#include <algorithm>
#include <numeric>

#include "simverbs/mesh/counters.h"

namespace simverbs::mesh {

uint64_t UnfinishedBytes(const Table& table, const LoadResult& flow) {
  const uint64_t connections =
      flow.pattern == Pattern::kIncast ? kConnectionsToATarget : kConnectionsOfAFlow;
  return connections * table.workload().largest_write_bytes;
}

bool HasATellingRate(const Table& table, const LoadResult& flow) {
  if (flow.gbps == 0 || !table.CanFillALink(flow.to->rail)) return false;
  const uint64_t unfinished = UnfinishedBytes(table, flow);
  const double seconds = flow.seconds_of_rate();
  // Each of its connections may take as long to set up as the first, and that blocks its thread.
  const double seconds_to_connect = kConnectionsOfAFlow * (flow.seconds - seconds);
  if (flow.pattern != Pattern::kIncast && seconds_to_connect > 0.25 * flow.seconds) return false;
  return 8e-9 * static_cast<double>(unfinished) <= 0.1 * table.link_gbps(flow.to->rail) * seconds;
}

double FullRateOf(const Table& table, Nic nic) {
  return std::min(table.nic(nic).link_gbps, table.link_gbps(nic.rail));
}

bool IsAGoodRateFor(const Table& table, Nic nic, double gbps) {
  return gbps >= table.bandwidth_share() * FullRateOf(table, nic);
}

std::set<Nic> GoodReceivers(const Table& table) {
  std::set<Nic> nics;
  for (const Intake& intake : table.intakes()) {
    if (IsAGoodRateFor(table, intake.nic, intake.gbps())) nics.insert(intake.nic);
  }
  return nics;
}

std::set<Nic> SlowWithEveryone(const Table& table) {
  std::set<Nic> good_senders;
  const std::set<Nic> good_receivers = GoodReceivers(table);
  std::map<Nic, std::set<Nic>> targets;
  for (const Intake& intake : table.intakes()) {
    if (!intake.has_one_sender()) continue;
    const Nic sender = intake.senders[0];
    targets[sender].insert(intake.nic);
    if (IsAGoodRateFor(table, sender, intake.gbps())) good_senders.insert(sender);
  }
  std::set<Nic> slow;
  for (const auto& [sender, own] : targets) {
    if (own.size() >= 2 && !good_senders.contains(sender) &&
        std::ranges::includes(good_receivers, own))
      slow.insert(sender);
  }
  return slow;
}

LoadSummary SummariseLoad(const Table& table) {
  LoadSummary summary;
  for (const auto& [key, load] : table.loads()) {
    NicUnderLoad& own = summary[load.pattern][key.second];
    AddUp(own.counters, load.counters);
    if (!load.to) continue;
    own.sent_gbps.push_back(load.gbps);
    if (load.median_ping_us != 0) own.ping_us.push_back(load.median_ping_us);
    own.max_ping_us = std::max(own.max_ping_us, load.max_ping_us);
  }
  for (const Intake& intake : table.intakes()) {
    NicUnderLoad& own = summary[intake.pattern][intake.nic];
    own.received_gbps.push_back(intake.gbps());
    if (intake.rates.size() > 1) own.fairness.push_back(FairnessOf(intake.rates));
  }
  return summary;
}

double MeanOf(std::span<const double> values) {
  return values.empty()
             ? 0
             : std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double MedianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

double FairnessOf(std::span<const double> rates) {
  const double squares = std::inner_product(rates.begin(), rates.end(), rates.begin(), 0.0);
  const double mean = MeanOf(rates);
  return squares != 0 ? mean * mean * static_cast<double>(rates.size()) / squares : 0;
}

}  // namespace simverbs::mesh
