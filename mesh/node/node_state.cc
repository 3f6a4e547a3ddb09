#include "node_state.h"

#include <algorithm>
#include <utility>

namespace simverbs::mesh {

NodeState::NodeState(const Cluster& cluster, uint32_t index, const Settings& settings,
                     LineSink sink)
    : cluster_(cluster),
      index_(index),
      settings_(settings),
      sink_(std::move(sink)),
      rails_(cluster.shape().rails),
      alive_since_(cluster.shape().nodes, kNever) {}

void NodeState::AddWorker(const Worker& worker) {
  backends_.push_back(worker.backend);
  if (worker.duty == Duty::kProbing) rails_[worker.rail].probing_backend = worker.backend;
}

void NodeState::WakeAll() {
  for (Backend* backend : backends_) backend->EndWait();
}

Round NodeState::RoundAt(Time now) {
  const std::scoped_lock lock(mutex_);
  if (!round_) {
    round_ = Round{.start = now};
    const bool has_flows = settings_.bandwidth || settings_.has_load();
    EmitLocked(0, Started{.command = settings_.command,
                          .max_retransmits = settings_.limits.max_retransmits,
                          .ping_bytes = std::ranges::min(settings_.ping.sizes),
                          .largest_ping_bytes = std::ranges::max(settings_.ping.sizes),
                          .write_bytes = has_flows ? settings_.load.size : 0,
                          .queued_writes = has_flows ? settings_.load.tx_depth : 0});
  }
  return *round_;
}

void NodeState::Emit(uint32_t rail, decltype(Line::what) what) {
  const std::scoped_lock lock(mutex_);
  EmitLocked(rail, std::move(what));
}

void NodeState::EmitLocked(uint32_t rail, decltype(Line::what) what) {
  ++lines_reported_;
  sink_({cluster_.shape(),
         round_->number,
         {index_, rail},
         cluster_.name(index_),
         std::move(what),
         settings_.run,
         settings_.clock()});
}

void NodeState::NoteAlive(uint32_t node, Time now) {
  const std::scoped_lock lock(mutex_);
  alive_since_[node] = std::min(alive_since_[node], now);
}

Time NodeState::AliveSince(uint32_t node) const {
  const std::scoped_lock lock(mutex_);
  return alive_since_[node];
}

void NodeState::AddVisits(uint32_t rail, const Visits& visits) {
  const std::scoped_lock lock(mutex_);
  Visits& kept = rails_[rail].visits;
  kept.finished.insert(kept.finished.end(), visits.finished.begin(), visits.finished.end());
  kept.has_connections = visits.has_connections;
  if (!visits.finished.empty() || !visits.has_connections) rails_[rail].probing_backend->EndWait();
}

Visits NodeState::TakeVisits(uint32_t rail) {
  const std::scoped_lock lock(mutex_);
  Visits& kept = rails_[rail].visits;
  return {std::exchange(kept.finished, {}), kept.has_connections};
}

void NodeState::HandOver(uint32_t rail, PortResult news) {
  const std::scoped_lock lock(mutex_);
  rails_[rail].port_result = std::move(news);
  rails_[rail].probing_backend->EndWait();
}

std::optional<PortResult> NodeState::TakePortResult(uint32_t rail) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(rails_[rail].port_result, std::nullopt);
}

void NodeState::BeginPings(uint32_t rail, size_t peers, Time deadline, Duration grace) {
  if (!settings_.bandwidth) return;
  const std::scoped_lock lock(mutex_);
  rails_[rail].pings.Begin(peers, deadline, grace);
}

void NodeState::OnPinged(uint32_t rail, Nic peer, bool has_passed, Time now) {
  if (!settings_.bandwidth) return;
  const std::scoped_lock lock(mutex_);
  rails_[rail].pings.OnPinged(peer, has_passed, now);
}

void NodeState::OnPingedBy(uint32_t rail, Nic peer) {
  if (!settings_.bandwidth) return;
  const std::scoped_lock lock(mutex_);
  PingPhase& pings = rails_[rail].pings;
  const Time end = pings.end();
  pings.OnPingedBy(peer);
  if (pings.end() != end) rails_[rail].probing_backend->EndWait();
}

Time NodeState::EndOfPings(uint32_t rail) const {
  const std::scoped_lock lock(mutex_);
  return rails_[rail].pings.end();
}

bool NodeState::TakeLink(uint32_t rail, Duty duty) {
  const std::scoped_lock lock(mutex_);
  if (!rails_[rail].has_link) rails_[rail].has_link = duty;
  return rails_[rail].has_link == duty;
}

void NodeState::ReleaseLink(uint32_t rail, Duty duty) {
  const std::scoped_lock lock(mutex_);
  if (rails_[rail].has_link == duty) rails_[rail].has_link.reset();
}

void NodeState::OnProbed(uint32_t rail, LoadPeers peers) {
  const std::scoped_lock lock(mutex_);
  rails_[rail].peers_to_load = std::move(peers);
  rails_[rail].is_loaded = false;
  if (++probed_rails_ < rails_.size()) return;
  // The start follows from this time, and rails that share switches should be loaded together.
  Duration longest{};
  for (const RailState& each : rails_) longest = std::max(longest, each.peers_to_load->probe_time);
  for (RailState& each : rails_) each.peers_to_load->probe_time = longest;
  WakeAll();
}

std::optional<LoadPeers> NodeState::TakePeersToLoad(uint32_t rail) {
  const std::scoped_lock lock(mutex_);
  if (probed_rails_ < rails_.size()) return std::nullopt;
  return std::exchange(rails_[rail].peers_to_load, std::nullopt);
}

void NodeState::OnLoadAgreed(uint32_t rail, TimeSpan span) {
  const std::scoped_lock lock(mutex_);
  rails_[rail].load_span = span;
  rails_[rail].probing_backend->EndWait();
}

std::optional<TimeSpan> NodeState::TakeLoadSpan(uint32_t rail) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(rails_[rail].load_span, std::nullopt);
}

void NodeState::OnLoaded(uint32_t rail) {
  const std::scoped_lock lock(mutex_);
  rails_[rail].is_loaded = true;
  rails_[rail].probing_backend->EndWait();
}

bool NodeState::IsLoaded(uint32_t rail) const {
  const std::scoped_lock lock(mutex_);
  return rails_[rail].is_loaded;
}

void NodeState::OnSettled() {
  const std::scoped_lock lock(mutex_);
  if (++settled_rails_ < rails_.size()) return;
  round_->stage = Round::Stage::kEnding;
  WakeAll();
}

void NodeState::OnEnded(Time now) {
  const std::scoped_lock lock(mutex_);
  if (++ended_rails_ < rails_.size()) return;
  EmitLocked(0, Ended{lines_reported_ + 1});
  lines_reported_ = probed_rails_ = settled_rails_ = ended_rails_ = 0;
  if (!settings_.every) {
    round_->stage = Round::Stage::kDone;
  } else if (round_->number >= settings_.rounds) {
    round_ = Round{round_->number + 1, kNever};
  } else {
    round_ = Round{round_->number + 1, std::max(now, After(round_->start, *settings_.every))};
  }
  WakeAll();
}

void NodeState::OnInterrupted() {
  const std::scoped_lock lock(mutex_);
  if (!round_) round_ = Round();
  // A signal is how a standing probe ends, so only its first round can be cut short.
  if (round_->number == 1 && round_->stage != Round::Stage::kDone)
    EmitLocked(0, Ended{.lines = lines_reported_ + 1, .was_interrupted = true});
}

}  // namespace simverbs::mesh
