#include "simverbs/mesh/table.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace simverbs::mesh {
namespace {

// Beyond so many different ones, a complaint keeps only its outcome.
constexpr size_t kMaxComplaints = 100'000;
// Fewer pairs than this have no norm.
constexpr size_t kFewestForANorm = 6;

double Percentile(const std::vector<float>& sorted, size_t percent) {
  return sorted[(sorted.size() - 1) * percent / 100];
}

// The typical pair is at the better quartile, which bad pairs do not move until they are most. How
// far the best lie from it shows the noise of the run.
Norm LatencyNorm(const std::vector<float>& sorted) {
  if (sorted.empty()) return {};
  const double typical = Percentile(sorted, 25);
  if (sorted.size() < kFewestForANorm) return {typical};
  const double noise = typical - Percentile(sorted, 0);
  return {typical, std::max({3 * typical, typical + 20, typical + 20 * noise})};
}

Norm BandwidthNorm(const std::vector<float>& sorted) {
  if (sorted.empty()) return {};
  const double typical = Percentile(sorted, 75);
  if (sorted.size() < kFewestForANorm) return {typical};
  const double noise = Percentile(sorted, 100) - typical;
  return {typical, std::clamp(typical - 8 * noise, 0.1 * typical, 0.6 * typical)};
}

}  // namespace

std::string_view Name(PairState state) {
  constexpr std::string_view kNames[] = {"ok", "unreported", "outlier", "missed-limit", "failed"};
  return kNames[static_cast<size_t>(state)];
}

void Table::Begin(const Shape& shape) {
  if (!empty()) return;
  shape_ = shape;
  nodes_.resize(shape.nodes);
  cells_.resize(size_t{shape.nodes} * shape.rails * shape.nodes * shape.rails_per_peer());
  Keep({});
}

void Table::Expect(const Shape& shape, uint32_t node, const std::string& name) {
  Begin(shape);
  nodes_[node].name = name;
}

void Table::Add(const Line& line) {
  Begin(line.shape);
  const auto* pair = std::get_if<PairResult>(&line.what);
  if (line.shape != shape_ || !Agrees(line.nic.node, line.name) ||
      (pair != nullptr && !Agrees(pair->to.node, pair->to_name))) {
    ++foreign_lines_;
    return;
  }
  NodeRecord& node = nodes_[line.nic.node];
  node.name = line.name;
  node.spoke = true;
  if (pair != nullptr) AddPair(line.nic, *pair);
  if (std::holds_alternative<Ended>(line.what)) node.ended = true;
  if (const auto* heard = std::get_if<Heard>(&line.what)) {
    Reach& reach = cells_[PlaceOf(heard->from, line.nic)].reach;
    reach = std::max(reach, heard->reach);
  }
  if (const auto* port = std::get_if<PortNews>(&line.what)) {
    PortNews& kept = ports_[line.nic] = *port;
    if (kept.missed_limit.empty()) kept.missed_limit = limits_.MissedBy(kept);
  }
}

void Table::AddPair(Nic from, const PairResult& pair) {
  nodes_[pair.to.node].name = pair.to_name;
  Cell& cell = cells_[PlaceOf(from, pair.to)];
  if (cell.state == PairState::kUnreported) ++nodes_[from.node].pairs_told;
  cell = {PairState::kOk,
          std::max(cell.reach, pair.reach),
          pair.lost,
          pair.stalled_rounds != 0,
          static_cast<float>(pair.latency_us),
          static_cast<float>(pair.max_latency_us),
          static_cast<float>(pair.gbps)};
  const protocol::Ending& ending = pair.ending;
  const std::string missed = pair.missed_limit.empty() ? limits_.MissedBy(pair) : pair.missed_limit;
  if (pair.failed()) {
    cell.state = PairState::kFailed;
    cell.complaint = Keep({ending.outcome, pair.passing_size, pair.failing_size, ending.phase,
                           ending.message, ending.advice});
  } else if (!missed.empty()) {
    cell.state = PairState::kMissedLimit;
    cell.complaint = Keep({.message = missed});
  }
}

uint32_t Table::Keep(Complaint complaint) {
  if (complaints_.size() >= kMaxComplaints && !complaint_numbers_.contains(complaint))
    complaint = {complaint.outcome};
  const auto [place, is_new] =
      complaint_numbers_.try_emplace(std::move(complaint), complaints_.size());
  if (is_new) complaints_.push_back(&place->first);
  return place->second;
}

std::vector<float> Table::Sorted(float Cell::*figure) const {
  std::vector<float> figures;
  for (const Cell& cell : cells_) {
    if (cell.state != PairState::kFailed && cell.*figure != 0) figures.push_back(cell.*figure);
  }
  std::ranges::sort(figures);
  return figures;
}

void Table::Finish() {
  latency_ = LatencyNorm(Sorted(&Cell::latency_us));
  bandwidth_ = BandwidthNorm(Sorted(&Cell::gbps));
  for (Cell& cell : cells_) {
    if (cell.state == PairState::kOk && (cell.stalled || IsSlow(cell) || IsNarrow(cell)))
      cell.state = PairState::kOutlier;
  }
  ForEach([&](Nic /*from*/, Nic /*to*/, const Cell& cell) {
    ++counts_[static_cast<size_t>(cell.state)];
  });
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (nodes_[i].name.empty()) nodes_[i].name = "(node " + std::to_string(i + 1) + " of the file)";
  }
}

}  // namespace simverbs::mesh
