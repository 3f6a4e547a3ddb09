#include "simverbs/mesh/table.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "norms.h"
#include "simverbs/errors.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/text/format.h"

namespace simverbs::mesh {
namespace {

// Beyond so many different ones, a complaint keeps only its outcome.
constexpr size_t kMaxComplaints = 100'000;

// Of two texts, the one that is kept whichever came first.
void KeepEither(std::string& kept, const std::string& other) { kept = std::max(kept, other); }

// The worst of the quiet pings counts. If there are none, the best of the others does.
void AddLatency(const PairResult& pair, Cell& cell) {
  const auto us = static_cast<float>(pair.latency_us);
  if (us == 0) return;
  if (cell.latency_us == 0 || (cell.may_have_met_tests && !pair.may_have_met_tests)) {
    cell.latency_us = us;
    cell.may_have_met_tests = pair.may_have_met_tests;
  } else if (!pair.may_have_met_tests) {
    cell.latency_us = std::max(cell.latency_us, us);
  } else if (cell.may_have_met_tests) {
    cell.latency_us = std::min(cell.latency_us, us);
  }
}

}  // namespace

std::string_view Name(PairState state) {
  constexpr std::string_view kNames[] = {"ok", "unreported", "outlier", "missed-limit", "failed"};
  return kNames[static_cast<size_t>(state)];
}

std::string DateText(double time) {
  constexpr double kLongerThanAnySimulation = 1e9;
  if (time < kLongerThanAnySimulation) return absl::StrFormat("%.3f s", time);
  return absl::FormatTime("%Y-%m-%d %H:%M:%S UTC",
                          absl::FromUnixSeconds(static_cast<int64_t>(time)), absl::UTCTimeZone());
}

std::string MomentText(const Moment& moment) {
  const std::string round = absl::StrFormat("round %u", moment.round);
  return moment.time != 0 ? DateText(moment.time) + " (" + round + ")" : round;
}

void Workload::Add(const Started& start) {
  ping_bytes = std::max(ping_bytes, start.ping_bytes);
  largest_ping_bytes = std::max(largest_ping_bytes, start.largest_ping_bytes);
  if (start.write_bytes == 0) return;
  smallest_write_bytes = std::min(smallest_write_bytes, start.write_bytes);
  largest_write_bytes = std::max(largest_write_bytes, start.write_bytes);
  if (start.queued_writes != 0)
    queued_bytes = std::min(queued_bytes, uint64_t{start.queued_writes} * start.write_bytes);
}

// A ping takes at least three round trips, and two allow for what they differ by.
double Workload::GbpsOfTheQueue(double ping_us) const {
  return 8e-3 * static_cast<double>(queued_bytes) / (ping_us / 2);
}

bool Table::CanFillALink(uint32_t rail) const {
  const double ping_us = latency({0, rail}, {0, rail}).typical;
  return !workload_.has_small_writes() && workload_.GbpsOfTheQueue(ping_us) >= link_gbps(rail);
}

void Table::Begin(const Shape& shape) {
  if (!empty()) return;
  shape_ = shape;
  nodes_.resize(shape.nodes);
  nics_.resize(size_t{shape.nodes} * shape.rails);
  addresses_.resize(nics_.size());
  cells_.resize(size_t{shape.nodes} * shape.rails * shape.nodes * shape.rails_per_peer());
  Keep({});
}

void Table::Expect(const Cluster& cluster) {
  Begin(cluster.shape());
  for (const Nic nic : Nics()) {
    nodes_[nic.node].name = cluster.name(nic.node);
    nics_[PlaceOf(nic)] = {.address = cluster.AddressText(nic),
                           .switch_name = cluster.switch_name(nic)};
  }
}

absl::Status Table::Place(const Topology& topology) {
  for (const Nic nic : Nics()) {
    std::string& name = nics_[PlaceOf(nic)].switch_name;
    if (!name.empty()) continue;
    SIMVERBS_RETURN_IF_ERROR(CheckOneLeaf(topology, nodes_[nic.node].name));
    if (const std::string* found = SwitchIn(topology.switches, nodes_[nic.node].name))
      name = *found;
  }
  return absl::OkStatus();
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
  run_log_.Add(line);
  if (pair != nullptr) AddPair(line, *pair);
  if (const auto* start = std::get_if<Started>(&line.what)) {
    nodes_limit_retransmits_ |= start->max_retransmits.has_value();
    workload_.Add(*start);
  }
  if (const auto* end = std::get_if<Ended>(&line.what)) {
    if (end->was_interrupted) node.interrupted = true;
    if (!end->was_interrupted) node.ended = true;
  }
  if (const auto* heard = std::get_if<Heard>(&line.what)) {
    Reach& reach = cells_[PlaceOf(heard->from, line.nic)].reach;
    reach = std::max(reach, heard->reach);
  }
  if (const auto* port = std::get_if<PortResult>(&line.what)) AddPort(line.nic, *port);
  if (const auto* load = std::get_if<LoadResult>(&line.what)) AddLoad(line.nic, *load);
  if (const auto* nic = std::get_if<NicInfo>(&line.what)) {
    NoteAddress(line.nic, nic->address);
    NicInfo& kept = nics_[PlaceOf(line.nic)];
    const bool is_slower = nic->link_gbps != 0 && nic->link_gbps < kept.link_gbps;
    if (kept.link_gbps == 0 || is_slower) kept = *nic;
  }
}

void Table::AddPair(const Line& line, const PairResult& pair) {
  nodes_[pair.to.node].name = pair.to_name;
  ++probes_;
  Cell& cell = cells_[PlaceOf(line.nic, pair.to)];
  const bool is_first = cell.state == PairState::kUnreported;
  if (is_first) ++nodes_[line.nic.node].pairs_reported;
  cell.reach = std::max(cell.reach, pair.failed() ? pair.reach : Reach::kNothing);
  if (pair.stalled_rounds != 0) cell.stalled = true;
  AddLatency(pair, cell);
  cell.max_latency_us = std::max(cell.max_latency_us, static_cast<float>(pair.max_latency_us));
  if (pair.gbps != 0 && (cell.gbps == 0 || pair.gbps < cell.gbps))
    cell.gbps = static_cast<float>(pair.gbps);

  PairState state = PairState::kOk;
  uint32_t complaint = 0;
  const std::string missed = pair.missed_limit.empty() ? limits_.MissedBy(pair) : pair.missed_limit;
  if (pair.failed()) {
    NoteFailure(line, pair);
    state = PairState::kFailed;
    const protocol::Ending& ending = pair.ending;
    complaint = Keep({ending.outcome, pair.passing_size, pair.failing_size, ending.phase,
                      ending.message, ending.advice});
  } else {
    NoteAddress(pair.to, pair.to_address);
    if (cell.passes != UINT16_MAX) ++cell.passes;
    if (pair.gbps == 0) ++passes_without_rate_;
    if (!missed.empty()) {
      state = PairState::kMissedLimit;
      complaint = Keep({.message = missed});
    }
  }
  // Of two that are as bad, the choice must not depend on which came first.
  if (!is_first && std::tie(state, *complaints_[cell.complaint]) <=
                       std::tie(cell.state, *complaints_[complaint]))
    return;
  cell.state = state;
  cell.complaint = complaint;
  cell.lost = pair.lost;
  cell.paths = pair.paths;
  cell.failed_paths = pair.failed_paths;
}

void Table::NoteFailure(const Line& line, const PairResult& pair) {
  ++failed_probes_;
  NicInfo& peer = nics_[PlaceOf(pair.to)];
  if (peer.address.empty()) peer.address = pair.to_address;
  if (peer.switch_name.empty()) peer.switch_name = pair.to_switch;
  if (failures_.size() == kMaxFailedPairs && !failures_.contains({line.nic, pair.to})) return;
  const Moment now{line.time, line.round};
  Failures& failures =
      failures_.try_emplace({line.nic, pair.to}, Failures{0, now, now}).first->second;
  failures = {failures.count + 1, std::min(failures.first, now), std::max(failures.last, now)};
}

void Table::AddPort(Nic nic, const PortResult& news) {
  PortResult& kept = ports_[nic];
  KeepEither(kept.counters.device, news.counters.device);
  kept.counters.port = std::max(kept.counters.port, news.counters.port);
  kept.counters.counts_retransmissions |= news.counters.counts_retransmissions;
  kept.counters.counts_link_errors |= news.counters.counts_link_errors;
  AddUp(kept.counters.moved, news.counters.moved);
  if (std::tie(news.listener.outcome, news.listener.message) >
      std::tie(kept.listener.outcome, kept.listener.message))
    kept.listener = news.listener;
  KeepEither(kept.missed_limit,
             news.missed_limit.empty() ? limits_.MissedBy(news) : news.missed_limit);
  kept.seconds += news.seconds;
  kept.standstill_seconds = std::max(kept.standstill_seconds, news.standstill_seconds);
  kept.wrong_pings = std::max(kept.wrong_pings, news.wrong_pings);
}

void Table::AddLoad(Nic nic, const LoadResult& load) {
  const auto [place, is_new] = loads_.try_emplace({load.step, nic}, load);
  LoadResult& kept = place->second;
  std::vector<PortCounter> counters = is_new ? std::vector<PortCounter>() : kept.counters;
  AddUp(counters, load.counters);
  const auto badness = [](const LoadResult& each) {
    return std::tuple(each.was_missed, each.to.has_value(), each.ending.outcome,
                      each.was_unanswered, each.was_stuck, -each.gbps);
  };
  if (badness(load) > badness(kept)) kept = load;
  kept.counters = std::move(counters);
}

uint32_t Table::Keep(Complaint complaint) {
  if (complaints_.size() >= kMaxComplaints && !complaint_numbers_.contains(complaint))
    complaint = {complaint.outcome};
  const auto [place, is_new] =
      complaint_numbers_.try_emplace(std::move(complaint), complaints_.size());
  if (is_new) complaints_.push_back(&place->first);
  return place->second;
}

void Table::NoteAddress(Nic nic, const std::string& address) {
  // A name that did not resolve, or an address that was cut to fit a line, says nothing.
  auto& [least, greatest] = addresses_[PlaceOf(nic)];
  if (address == least || !SocketAddress::Parse(address)) return;
  if (least.empty() || address < least) least = address;
  greatest = std::max(greatest, address);
}

std::string Table::WhySeveralClusters() const {
  for (const Nic nic : Nics()) {
    const auto& [one, other] = addresses_[PlaceOf(nic)];
    if (one != other)
      return absl::StrFormat(
          "%s is at %s in some lines and at %s in others, so they are of two clusters, or of runs "
          "with different hosts files",
          NameOf(nic), one, other);
  }
  return run_log_.WhyOtherProcesses([this](uint32_t node) { return nodes_[node].name; });
}

// A NIC that has carried well over its link's rate has a driver that reports the rate wrongly.
void Table::ForgetDisprovedLinkRates() {
  constexpr double kMostOverTheLink = 1.25;
  ForEach([&](Nic from, Nic to, const Cell& cell) {
    for (const Nic end : {from, to}) {
      double& link_gbps = nics_[PlaceOf(end)].link_gbps;
      if (cell.gbps > kMostOverTheLink * link_gbps) link_gbps = 0;
    }
  });
}

void Table::FindLinkRates() {
  for (uint32_t rail = 0; rail < shape_.rails; ++rail) {
    // Of two rates that are as common, the faster is taken for the right one.
    std::map<double, uint32_t, std::greater<>> counts = {{0, 0}};
    for (uint32_t node = 0; node < shape_.nodes; ++node) {
      if (const double gbps = nic({node, rail}).link_gbps; gbps != 0) ++counts[gbps];
    }
    rail_gbps_.push_back(
        std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first);
  }
  // A rail whose rate is not known must at least keep up with the slowest of the others.
  std::set<double> known(rail_gbps_.begin(), rail_gbps_.end());
  known.erase(0);
  if (!known.empty()) std::ranges::replace(rail_gbps_, 0.0, *known.begin());
}

void Table::FindNorms() {
  latencies_ = LatencyNorms(*this, margins_);
  for (const double gbps : rail_gbps_) {
    if (!bandwidths_.contains(gbps)) bandwidths_[gbps] = BandwidthNorm(*this, gbps, margins_);
  }
}

// Flows that did not run together would seem to add up, and would have met those of other steps.
void Table::ForgetFlowsOutOfStep() {
  std::set<uint32_t> rails;
  for (const auto& [key, load] : loads_) {
    if (load.late_seconds <= longest_standstill_seconds()) continue;
    late_nics_.insert(key.second);
    rails.insert(key.second.rail);
  }
  for (auto& [key, load] : loads_) {
    // A flow that failed still fails the run, unless its target had only finished and left.
    const protocol::Outcome outcome = load.ending.outcome;
    const bool has_failed =
        outcome != protocol::Outcome::kOk && outcome != protocol::Outcome::kPeerDisconnected;
    if (!rails.contains(key.second.rail) || has_failed) continue;
    load = {.step = load.step,
            .pattern = load.pattern,
            .seconds = load.seconds,
            .counters = load.counters};
  }
  std::erase_if(intakes_, [&](const Intake& intake) { return rails.contains(intake.nic.rail); });
}

void Table::NumberSwitches() {
  std::map<std::string, uint32_t> numbers;
  for (const NicInfo& nic : nics_) {
    switch_of_.emplace_back();
    if (nic.switch_name.empty()) continue;
    const auto [number, is_new] = numbers.emplace(nic.switch_name, switches_.size());
    if (is_new) switches_.push_back(nic.switch_name);
    switch_of_.back() = number->second;
  }
}

// A delay on the way adds the same to the round trips of both ends, and a queue seldom does.
bool Table::IsSlowBothWaysAlike(Nic from, Nic to) const {
  constexpr double kTolerance = 0.02;
  const Norm& norm = latency(from, to);
  const double us = at(from, to).latency_us;
  return norm.threshold != 0 && us > norm.threshold &&
         std::abs(at(to, from).latency_us - us) < kTolerance * us;
}

void Table::FindDelayedNics() {
  std::map<Nic, uint32_t> peers;
  ForEach([&](Nic from, Nic to, const Cell& /*cell*/) {
    if (IsSlowBothWaysAlike(from, to) && ++peers[from] == std::min(3U, shape_.nodes - 1))
      delayed_nics_.insert(from);
  });
}

bool Table::IsSlow(Nic from, Nic to) const {
  const Norm& norm = latency(from, to);
  const double us = at(from, to).latency_us;
  if (norm.threshold == 0 || us <= norm.threshold) return false;
  // A bandwidth test may queue any amount, and a node that is late does not know it.
  const bool may_have_met_tests =
      at(from, to).may_have_met_tests || at(to, from).may_have_met_tests;
  if (us > norm.most_by_chance) return !may_have_met_tests || IsSlowBothWaysAlike(from, to);
  // One pair may be alike by chance. That is worth the risk only where large pings would hide long
  // delays.
  return IsSlowBothWaysAlike(from, to) &&
         (workload_.largest_ping_bytes > kLargestUsualPingBytes || delayed_nics_.contains(from) ||
          delayed_nics_.contains(to));
}

std::string Table::NameOf(Nic nic) const {
  return nodes_[nic.node].name + (shape_.rails > 1 ? absl::StrFormat(" rail %u", nic.rail) : "");
}

std::vector<Nic> Table::Nics() const {
  std::vector<Nic> nics;
  for (uint32_t node = 0; node < shape_.nodes; ++node) {
    for (uint32_t rail = 0; rail < shape_.rails; ++rail) nics.push_back({node, rail});
  }
  return nics;
}

std::vector<std::string> Table::UncheckedLimits() const {
  std::vector<std::string> lines;
  if (limits_.min_bits_per_second && passes_without_rate_ != 0)
    lines.push_back("--min-bandwidth cannot be checked: " + Count(passes_without_rate_, "probe") +
                    " measured no rate, as the nodes ran without --bw");
  if (!limits_.max_retransmits && !nodes_limit_retransmits_) return lines;
  std::set<uint32_t> nodes = run_log_.NodesThatLackLines();
  for (const Nic nic : Nics()) {
    if (!ports_.contains(nic)) nodes.insert(nic.node);
  }
  for (const uint32_t node : nodes)
    lines.push_back(nodes_[node].name +
                    ": lines are missing, so --max-retransmits cannot be checked");
  return lines;
}

void Table::Finish() {
  intakes_ = IntakesOf(loads_);
  ForgetFlowsOutOfStep();
  NumberSwitches();
  ForgetDisprovedLinkRates();
  FindLinkRates();
  FindNorms();
  FindDelayedNics();
  ForEach([&](Nic from, Nic to, const Cell& cell) {
    if (cell.state == PairState::kOk && (cell.stalled || IsSlow(from, to) || IsNarrow(from, to)))
      cells_[PlaceOf(from, to)].state = PairState::kOutlier;
    ++counts_[static_cast<size_t>(cell.state)];
  });
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (nodes_[i].name.empty()) nodes_[i].name = "(node " + std::to_string(i + 1) + " of the file)";
  }
}

}  // namespace simverbs::mesh
