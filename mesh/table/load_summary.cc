#include "simverbs/mesh/load_summary.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "simverbs/mesh/counters.h"

namespace simverbs::mesh {
namespace {

// Flows connect one after another, so the sum of their rates could be above the link's. Each is
// taken over the time for which the first of them wrote.
std::vector<double> RatesOverOneTime(const std::vector<const LoadResult*>& flows) {
  const double longest = std::ranges::max(flows, {}, &LoadResult::writing_seconds)->writing_seconds;
  std::vector<double> rates;
  rates.reserve(flows.size());
  for (const LoadResult* flow : flows)
    rates.push_back(longest != 0 ? flow->gbps * flow->writing_seconds / longest : flow->gbps);
  return rates;
}

}  // namespace

bool HasATellingRate(const Table& table, const LoadResult& flow) {
  const Workload& workload = table.workload();
  if (flow.gbps == 0 || workload.has_small_writes) return false;
  const uint64_t unfinished = flow.pattern == Pattern::kIncast ? workload.unfinished_incast_bytes
                                                               : workload.unfinished_flow_bytes;
  const double seconds = flow.writing_seconds != 0 ? flow.writing_seconds : flow.seconds;
  return 8e-9 * static_cast<double>(unfinished) <= 0.1 * table.link_gbps(flow.to->rail) * seconds;
}

double Intake::gbps() const { return std::reduce(rates.begin(), rates.end()); }

std::vector<Intake> IntakesOf(const Table& table) {
  std::map<std::tuple<uint32_t, Pattern, Nic>, std::vector<Nic>> arriving;
  for (const auto& [key, load] : table.loads()) {
    if (load.to) arriving[{load.step, load.pattern, *load.to}].push_back(key.second);
  }
  std::vector<Intake> intakes;
  for (const auto& [key, senders] : arriving) {
    const auto& [step, pattern, target] = key;
    std::vector<const LoadResult*> flows;
    flows.reserve(senders.size());
    for (const Nic sender : senders) flows.push_back(&table.loads().at({step, sender}));
    intakes.push_back({step, pattern, target, senders, RatesOverOneTime(flows)});
  }
  return intakes;
}

double FullRateOf(const Table& table, Nic nic) {
  return std::min(table.nic(nic).link_gbps, table.link_gbps(nic.rail));
}

bool IsAGoodRateFor(const Table& table, Nic nic, double gbps) {
  return gbps >= table.bandwidth_share() * FullRateOf(table, nic);
}

std::set<Nic> SlowWithEveryone(const Table& table) {
  std::set<Nic> good_senders;
  std::set<Nic> good_receivers;
  std::map<Nic, std::set<Nic>> targets;
  for (const Intake& intake : IntakesOf(table)) {
    if (IsAGoodRateFor(table, intake.nic, intake.gbps())) good_receivers.insert(intake.nic);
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
  for (const Intake& intake : IntakesOf(table)) {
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
