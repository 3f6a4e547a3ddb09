#include "load_rounds.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "probe.h"
#include "simverbs/mesh/flows.h"
#include "simverbs/text/display.h"

namespace simverbs::mesh {
namespace {

// The openings of the notes. Each goes on with the nanoseconds until a start, which may be past.
constexpr std::string_view kProposal = "simverbs: start in ";
constexpr std::string_view kQuestion = "simverbs: perhaps in ";  // A proposal that wants an answer.
constexpr std::string_view kAnswer = "simverbs: taken, in ";
constexpr size_t kNotesAtOnce = 32;

// With less, all that a sender has posted can be lost in one overflow. No later packet would then
// show the gap, and the transport's timer outlasts a step.
constexpr uint64_t kBytesUnderWay = 512 << 10;  // On each connection.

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

LoadRounds::LoadRounds(const Cluster& cluster, const Settings& settings, Nic nic, Backend& backend,
                       RouteInfo route, std::function<void(LoadResult)> tell)
    : cluster_(cluster),
      settings_(settings),
      nic_(nic),
      backend_(backend),
      route_(std::move(route)),
      emit_(std::move(tell)),
      steps_(PlanLoad(cluster, settings, nic)),
      server_(backend, LoadServerConfig(settings, *cluster.address(nic)), this) {}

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

void LoadRounds::Begin(Peers peers, Time now) {
  peers_ = std::move(peers);
  const Duration longest_wait =
      std::max(peers_.wait_ends - now, Duration::zero()) + peers_.row_time;
  // Long enough for its notes and any answers to go round, even one after another.
  const int64_t notes = (std::ssize(peers_.reached) + 8) * (has_bad_peers() ? 2 : 1);
  const Duration lead = peers_.probe_time * notes;
  start_ = now + std::min(lead, longest_wait);
  gives_up_ = After(start_, longest_wait);
  for (const uint32_t node : peers_.reached)
    unsent_notes_.push_back({node, has_bad_peers() ? kQuestion : kProposal, start_});
  state_ = State::kGathering;
}

Progress LoadRounds::SendNotes(Time now) {
  if (has_all_proposals_) {
    for (const uint32_t node : std::exchange(askers_, {}))
      unsent_notes_.push_back({node, kAnswer, start_});
  }
  for (; !unsent_notes_.empty() && notes_.size() < kNotesAtOnce; unsent_notes_.pop_front()) {
    const Note& note = unsent_notes_.front();
    protocol::Config config = ClientConfig(OneSmallPing(settings_), note.to);
    config.note = std::string(note.opening) + std::to_string((note.start - now).count());
    notes_.emplace_back(backend_, config);
  }
  Progress all;
  for (auto note = notes_.begin(); note != notes_.end();) {
    const Progress progress = note->Poll(now);
    all = Combine(all, progress.done ? Progress{.progressed = true} : progress);
    note = progress.done ? notes_.erase(note) : std::next(note);
  }
  return all;
}

// A note counts from the first step of its connection, as its ping may be held up.
void LoadRounds::OnStep(const protocol::Report& report, std::string_view /*step*/) {
  const std::optional<Nic> from = cluster_.NicAt(report.path.peer.ip);
  if (!from) return;
  for (const std::string_view opening : {kProposal, kQuestion, kAnswer}) {
    int64_t nanoseconds = 0;
    if (!report.peer_note.starts_with(opening) ||
        !absl::SimpleAtoi(report.peer_note.substr(opening.size()), &nanoseconds))
      continue;
    constexpr Duration kFarthest = std::chrono::hours(1);
    const Time start = backend_.Now() + std::clamp(Duration(nanoseconds), -kFarthest, kFarthest);
    (opening == kAnswer ? taken_ : proposed_).emplace(from->node, start);
    if (opening == kQuestion) askers_.insert(from->node);
    if (opening == kProposal) fully_informed_.insert(from->node);
  }
}

Time LoadRounds::Gather(Time now) {
  has_all_proposals_ =
      std::ranges::all_of(peers_.good, [&](uint32_t node) { return proposed_.contains(node); });
  if (!has_all_proposals_ && now < gives_up_) return gives_up_;
  for (const auto& [node, start] : proposed_) start_ = std::max(start_, std::min(start, gives_up_));
  if (has_all_proposals_ && has_bad_peers()) {
    state_ = State::kConfirming;
  } else {
    SettleOnStart(has_all_proposals_, now);
  }
  return now;
}

// The answer of one peer that hears from everyone settles it. There is none beside a dead node.
// Each answer may then lack some proposal, and each may fail to come, so half of them have to do.
Time LoadRounds::Confirm(Time now) {
  const auto has_answered = [&](uint32_t node) { return taken_.contains(node); };
  const bool has_enough = fully_informed_.empty()
                              ? 2 * taken_.size() >= peers_.good.size()
                              : std::ranges::any_of(fully_informed_, has_answered);
  if (!has_enough && now < gives_up_) return gives_up_;
  for (const auto& [node, start] : taken_) start_ = std::max(start_, std::min(start, gives_up_));
  SettleOnStart(has_enough, now);
  return now;
}

void LoadRounds::SettleOnStart(bool is_known, Time now) {
  // Taking the start for long past makes each step a missed one.
  if (!is_known) start_ = now - settings_.load.duration * static_cast<int64_t>(2 * steps_.size());
  if (!route_.device.empty()) watch_.emplace(backend_, route_.device);
  state_ = State::kAwaitingStep;
}

// The steps.

Time LoadRounds::TimeOf(int quarters) const {
  return start_ + settings_.load.duration / 4 * (8 * static_cast<int64_t>(step_) + quarters);
}

Time LoadRounds::Advance(Time now) {
  switch (state_) {
    case State::kGathering: return Gather(now);
    case State::kConfirming: return Confirm(now);
    case State::kAwaitingStep:
      if (now < TimeOf(0)) return TimeOf(0);
      state_ = step_ == steps_.size() ? State::kDone : State::kWriting;
      if (state_ == State::kWriting) StartStep(now);
      return now;
    case State::kWriting:
      if (now < TimeOf(4)) return TimeOf(4);
      if (flow_) SetRate(flow_->Total(), now, result_);
      for (std::optional<protocol::Engine>* client : {&flow_, &pings_}) {
        if (client->has_value()) (*client)->Interrupt();
      }
      state_ = State::kDraining;
      return now;
    case State::kDraining:
      if (now < TimeOf(7)) return TimeOf(7);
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
             .was_missed = now > TimeOf(2)};
  if (result_.was_missed || !step.to || !peers_.good.contains(*step.to)) return;
  result_.to = {*step.to, nic_.rail};
  targets_.insert(*step.to);

  protocol::Config flow = ClientConfig(settings_.load, *step.to);
  flow.duration = {};
  // In a permutation each NIC sends and receives as it is.
  flow.duplex &= step.pattern == Pattern::kIncast;
  flow.clients =
      std::max(kConnectionsOfAFlow, step.senders > 1 ? kConnectionsToATarget / step.senders : 0);
  flow.tx_depth = std::min(flow.tx_depth, static_cast<uint32_t>(kBytesUnderWay / flow.size + 2));
  flow_.emplace(backend_, flow);
  protocol::Config pings = ClientConfig(OneSmallPing(settings_), *step.to);
  pings.count = 0;
  pings_.emplace(backend_, pings);
}

void LoadRounds::EndStep() {
  if (flow_) {
    for (const protocol::Engine* client : {&*pings_, &*flow_}) {
      const protocol::Report total = client->Total();
      if (!total.ok() && total.ending.outcome != protocol::Outcome::kInterrupted)
        result_.ending = total.ending;
    }
    if (result_.gbps == 0 || !flow_->done()) had_a_stuck_flow_ = true;
    result_.median_ping_us = Microseconds(pings_->latency().Percentile(500));
    result_.max_ping_us = Microseconds(pings_->latency().max());
  }
  // The peer has left, so a note that was sent twice has given us a start that was too late.
  if (result_.ending.outcome == protocol::Outcome::kRejected)
    result_ = {result_.step, result_.pattern, result_.seconds, true};
  flow_.reset();
  pings_.reset();
  for (protocol::PortChange& change :
       watch_ ? watch_->TakeChanges() : std::vector<protocol::PortChange>()) {
    if (change.port == route_.port) result_.counters = std::move(change.moved);
  }
  emit_(std::move(result_));
  ++step_;
}

}  // namespace simverbs::mesh
