#include "load_rounds.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "nic_info.h"
#include "poll_each.h"
#include "probe.h"
#include "simverbs/mesh/flows.h"
#include "simverbs/text/display.h"

namespace simverbs::mesh {
namespace {

constexpr size_t kNotesAtOnce = 32;

// With too little, all that a sender has posted can be lost in one overflow. No later packet would
// then show the gap, and the transport's timer outlasts a step. With too much for a slow link, the
// queue of an incast outlasts that timer, and sound connections time out.
uint64_t BytesUnderWay(double link_gbps, bool is_duplex) {
  constexpr double kUsualBytes = 512 << 10;
  constexpr double kLongestSecondsOnTheWire = 0.001;
  const double most_bytes = kLongestSecondsOnTheWire * link_gbps * 1e9 / 8 / (is_duplex ? 2 : 1);
  return static_cast<uint64_t>(link_gbps != 0 ? std::min(kUsualBytes, most_bytes) : kUsualBytes);
}

protocol::Config LoadServerConfig(const Settings& settings, const SocketAddress& address) {
  protocol::Config config = ServerConfig(settings, address);
  ++config.address.port;
  config.bandwidth_turn = {};
  return config;
}

}  // namespace

// From the first WRITE on, since a later start would count WRITEs that were all but done by then.
void SetRate(const protocol::Report& total, Time now, LoadResult& result) {
  // On a busy machine the first WRITE may come only after the time that was read for this turn.
  if (total.bytes == 0 || now <= total.started) return;
  result.writing_seconds = std::chrono::duration<double>(now - total.started).count();
  result.gbps = 8e-9 * static_cast<double>(total.bytes) / result.writing_seconds;
}

LoadRounds::LoadRounds(const RailContext& rail, RouteInfo route,
                       std::function<void(LoadResult)> tell)
    : cluster_(rail.cluster),
      settings_(rail.settings),
      nic_(rail.nic),
      backend_(rail.backend),
      node_(rail.node),
      route_(std::move(route)),
      bytes_under_way_(BytesUnderWay(LinkGbpsOf(backend_, route_), settings_.load.duplex)),
      emit_(std::move(tell)),
      steps_(PlanLoad(cluster_, settings_, nic_)),
      server_(backend_, LoadServerConfig(settings_, *cluster_.address(nic_)), this) {}

protocol::Config LoadRounds::ClientConfig(const protocol::Config& kind, uint32_t node) const {
  protocol::Config config =
      Between(kind, *cluster_.address(nic_), *cluster_.address({node, nic_.rail}));
  ++config.address.port;
  return config;
}

Progress LoadRounds::Poll(Time now) {
  const State before = state_;
  Progress all = server_.Poll(now);
  all = Combine(all, SendNotes(now));
  for (std::optional<protocol::Engine>* client : {&flow_, &pings_}) {
    if (client->has_value()) all = Combine(all, (*client)->Poll(now));
  }
  all.deadline = std::min(all.deadline, Advance(now));
  all.progressed |= state_ != before;
  return all;
}

// Agreeing on a start.

void LoadRounds::Begin(LoadPeers peers, Time now) {
  agreement_.Begin(std::move(peers), now);
  state_ = State::kAgreeing;
}

Progress LoadRounds::SendNotes(Time now) {
  while (agreement_.has_notes() && notes_.size() < kNotesAtOnce) {
    StartAgreement::Note note = agreement_.TakeNote(now);
    protocol::Config config = ClientConfig(OneSmallPing(settings_), note.to);
    config.note = std::move(note.text);
    notes_.emplace_back(backend_, config);
  }
  return PollEach(notes_, now, [](const protocol::Engine& /*note*/) {});
}

// A note counts from the first step of its connection, as its ping may be held up.
void LoadRounds::OnStep(const protocol::Report& report, std::string_view /*step*/) {
  const std::optional<Nic> from = cluster_.NicAt(report.path.peer.ip);
  if (from) agreement_.OnNote(from->node, report.peer_note, backend_.Now());
}

Time LoadRounds::Agree(Time now) {
  const Time deadline = agreement_.Advance(now);
  // The notes that have just become due go out with the next turn.
  if (!agreement_.is_over())
    return agreement_.has_notes() && notes_.size() < kNotesAtOnce ? now : deadline;
  // Without an agreement, a start that is long past makes each step a missed one.
  const Duration all_steps = settings_.load.duration * static_cast<int64_t>(2 * steps_.size());
  start_ = agreement_.start().value_or(now - all_steps);
  if (agreement_.start()) node_.OnLoadAgreed(nic_.rail, {start_, start_ + all_steps});
  if (!route_.device.empty()) watch_.emplace(backend_, route_.device);
  state_ = State::kAwaitingStep;
  return now;
}

// The steps.

Time LoadRounds::TimeOf(int eighths) const {
  return start_ + settings_.load.duration / 8 * (16 * static_cast<int64_t>(step_) + eighths);
}

Time LoadRounds::Advance(Time now) {
  switch (state_) {
    case State::kAgreeing: return Agree(now);
    case State::kAwaitingStep:
      if (now < TimeOf(0)) return TimeOf(0);
      state_ = step_ == steps_.size() ? State::kDone : State::kWriting;
      if (state_ == State::kWriting) StartStep(now);
      return now;
    case State::kWriting:
      if (now < TimeOf(8)) return TimeOf(8);
      if (flow_) {
        const protocol::Report total = flow_->Total();
        SetRate(total, now, result_);
        result_.was_unanswered = total.bytes == 0 && !total.connected && !pings_->Total().connected;
      }
      for (std::optional<protocol::Engine>* client : {&flow_, &pings_}) {
        if (client->has_value()) (*client)->Interrupt();
      }
      state_ = State::kDraining;
      return now;
    case State::kDraining:
      if (now < TimeOf(14)) return TimeOf(14);
      EndFlow();
      state_ = State::kClosing;
      return now;
    case State::kClosing:
      if (now < TimeOf(15)) return TimeOf(15);
      EndStep();
      state_ = State::kAwaitingStep;
      return now;
    default: return kNever;
  }
}

void LoadRounds::StartStep(Time now) {
  const LoadStep& step = steps_[step_];
  result_ = {.step = static_cast<uint32_t>(step_),
             .pattern = step.pattern,
             .seconds = std::chrono::duration<double>(settings_.load.duration).count(),
             .was_missed = now > TimeOf(4)};
  if (result_.was_missed || !step.to || !agreement_.peers().good.contains(*step.to)) return;
  result_.to = {*step.to, nic_.rail};
  targets_.insert(*step.to);

  protocol::Config flow = ClientConfig(settings_.load, *step.to);
  flow.duration = {};
  // In a permutation each NIC sends and receives as it is.
  flow.duplex &= step.pattern == Pattern::kIncast;
  flow.clients =
      std::max(kConnectionsOfAFlow, step.senders > 1 ? kConnectionsToATarget / step.senders : 0);
  flow.tx_depth = std::min(flow.tx_depth, static_cast<uint32_t>(bytes_under_way_ / flow.size + 2));
  flow_.emplace(backend_, flow);
  protocol::Config pings = ClientConfig(OneSmallPing(settings_), *step.to);
  pings.count = 0;
  pings.note = agreement_.NoteOfAFlow(now);
  pings_.emplace(backend_, pings);
}

void LoadRounds::EndFlow() {
  if (flow_) {
    for (const protocol::Engine* client : {&*pings_, &*flow_}) {
      const protocol::Report total = client->Total();
      if (!total.ok() && total.ending.outcome != protocol::Outcome::kInterrupted)
        result_.ending = total.ending;
    }
    result_.was_stuck = !result_.was_unanswered && !flow_->done();
    if (result_.gbps == 0 || !flow_->done()) had_a_stuck_flow_ = true;
    if (agreement_.lateness() > settings_.load.duration / 2)
      result_.late_seconds = std::chrono::duration<double>(agreement_.lateness()).count();
    result_.median_ping_us = Microseconds(pings_->latency().Percentile(500));
    result_.max_ping_us = Microseconds(pings_->latency().max());
  }
  // The peer has left, so a note that was sent twice has given us a start that was too late.
  if (result_.ending.outcome == protocol::Outcome::kRejected)
    result_ = {result_.step, result_.pattern, result_.seconds, true};
  flow_.reset();
  pings_.reset();
}

void LoadRounds::EndStep() {
  for (protocol::PortChange& change :
       watch_ ? watch_->TakeChanges() : std::vector<protocol::PortChange>()) {
    if (change.port == route_.port) result_.counters = std::move(change.moved);
  }
  emit_(std::move(result_));
  ++step_;
}

}  // namespace simverbs::mesh
