#include "simverbs/mesh/load_summary.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "simverbs/mesh/counters.h"

namespace simverbs::mesh {

LoadSummary SummariseLoad(const Table& table) {
  LoadSummary summary;
  std::map<std::tuple<uint32_t, Pattern, Nic>, std::vector<double>> arriving;
  for (const auto& [key, load] : table.loads()) {
    const auto& [step, nic] = key;
    NicUnderLoad& own = summary[load.pattern][nic];
    AddUp(own.counters, load.counters);
    if (!load.to) continue;
    own.sent_gbps.push_back(load.gbps);
    if (load.median_ping_us != 0) own.ping_us.push_back(load.median_ping_us);
    own.max_ping_us = std::max(own.max_ping_us, load.max_ping_us);
    arriving[{step, load.pattern, *load.to}].push_back(load.gbps);
  }
  for (const auto& [key, rates] : arriving) {
    const auto& [step, pattern, target] = key;
    NicUnderLoad& own = summary[pattern][target];
    own.received_gbps.push_back(std::reduce(rates.begin(), rates.end()));
    if (rates.size() > 1) own.fairness.push_back(FairnessOf(rates));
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
