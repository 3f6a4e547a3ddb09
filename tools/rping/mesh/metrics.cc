#include "mesh/metrics.h"

#include <span>
#include <string>
#include <variant>

namespace simverbs::tools::rping {

std::string ToPrometheus(std::span<const mesh::Line> round, bool ok) {
  Metrics metrics(ok);
  for (const mesh::Line& line : round) {
    Metrics::Labels labels = {{"node", line.name}, {"rail", std::to_string(line.nic.rail)}};
    if (std::holds_alternative<mesh::Ended>(line.what))
      metrics.Add("mesh_round", "The number of the last round.", {labels[0]},
                  static_cast<double>(line.round));
    if (const auto* port = std::get_if<mesh::PortNews>(&line.what))
      metrics.AddCounters(port->counters, labels);
    const auto* pair = std::get_if<mesh::PairResult>(&line.what);
    if (pair == nullptr) continue;
    labels.insert(labels.end(),
                  {{"peer", pair->to_name}, {"peer_rail", std::to_string(pair->to.rail)}});
    metrics.Add("mesh_pair_ok", "Whether the probe passed, within the limits.", labels,
                !pair->failed() && pair->missed_limit.empty() ? 1 : 0);
    if (pair->failed()) continue;
    metrics.Add("mesh_pair_latency_seconds", "The time of its fastest ping.", labels,
                pair->latency_us / 1e6);
    metrics.Add("mesh_pair_stalled_rounds", "Its rounds that waited for a retransmission.", labels,
                static_cast<double>(pair->stalled_rounds));
    if (pair->gbps != 0)
      metrics.Add("mesh_pair_bytes_per_second", "The rate of its bandwidth round.", labels,
                  pair->gbps * 1e9 / 8);
  }
  return metrics.Text();
}

std::string ToPrometheus(const MeshVerdict& verdict) {
  const mesh::Table& table = verdict.table;
  Metrics metrics(verdict.passed());
  for (int i = 0; i <= static_cast<int>(mesh::PairState::kFailed); ++i) {
    const auto state = static_cast<mesh::PairState>(i);
    metrics.Add("mesh_pairs", "The pairs in each state.", {{"state", std::string(Name(state))}},
                static_cast<double>(table.count(state)));
  }
  metrics.Add("mesh_suspects", "The causes that explain the failures and outliers.", {},
              static_cast<double>(verdict.suspects.size()));
  for (const mesh::Suspect& suspect : verdict.suspects) {
    metrics.Add("mesh_suspect_pairs", "The bad pairs that a suspect explains.",
                {{"kind", std::string(Name(suspect.kind))},
                 {"node", suspect.node ? table.node(*suspect.node).name : ""},
                 {"rail", suspect.rail ? std::to_string(*suspect.rail) : ""},
                 {"suspect", suspect.title}},
                static_cast<double>(suspect.bad_pairs));
  }
  for (const auto& [nic, port] : table.ports())
    metrics.AddCounters(port.counters,
                        {{"node", table.node(nic.node).name}, {"rail", std::to_string(nic.rail)}});
  return metrics.Text();
}

}  // namespace simverbs::tools::rping
