#include "rail.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "nic_info.h"
#include "poll_each.h"
#include "simverbs/mesh/counters.h"

namespace simverbs::mesh {
namespace {

using namespace std::chrono_literals;
using protocol::Outcome;

// A probe that has overrun by this much no longer holds up the next.
constexpr Duration kStagger = 50ms;
constexpr size_t kMaxProbesAtOnce = 256;
// A node that is alive on one rail listens on all of them within this time.
constexpr Duration kTimeToListen = 1s;
// A peer that takes longer to accept was not running when it was asked.
constexpr Duration kLongestSetUp = 100ms;
constexpr Duration kFirstBackoff = 100ms;
constexpr Duration kLongestBackoff = 2s;

// A link carries a few percent less than its rate, because of the packets' headers.
double WantedGbps(const NicInfo& nic, const Limits& limits) {
  if (nic.link_gbps == 0) return std::numeric_limits<double>::infinity();
  return std::max(0.9 * nic.link_gbps,
                  1e-9 * static_cast<double>(limits.min_bits_per_second.value_or(0)));
}

}  // namespace

Rail::Rail(const RailContext& context)
    : node_(context.node),
      cluster_(context.cluster),
      settings_(context.settings),
      shape_(cluster_.shape()),
      nic_(context.nic),
      backend_(context.backend),
      timeout_(settings_.ping.timeout),
      jitter_(1 + nic_.node * kMaxRails + nic_.rail) {
  // At each step every NIC has a different target.
  for (uint32_t shift = 1; shift < shape_.nodes; ++shift) {
    for (uint32_t turn = 0; turn < shape_.rails_per_peer(); ++turn)
      row_.push_back({(nic_.node + shift) % shape_.nodes, (nic_.rail + turn) % shape_.rails});
  }
}

Duration Rail::RowTime() const {
  const Duration turn = settings_.bandwidth ? settings_.bandwidth->duration : Duration::zero();
  const double seconds =
      static_cast<double>(row_.size()) *
      std::chrono::duration<double>(2 * (kStagger + settings_.pace) + 3 * turn).count();
  return std::chrono::duration_cast<Duration>(
             std::chrono::duration<double>(std::min(seconds, 1e8))) +
         2 * timeout_ + LongestRetests();
}

Duration Rail::LongestRetests() const {
  if (!settings_.bandwidth) return {};
  constexpr Duration kLongestTurn = std::chrono::hours(1);
  return timeout_ + 8 * std::ssize(row_) * std::min(settings_.bandwidth->duration, kLongestTurn);
}

// The time that a row takes if all its peers are dead.
Duration Rail::LongestPingPhase() const {
  return timeout_ + (kStagger + settings_.pace) * static_cast<int64_t>(row_.size());
}

void Rail::BeginRound(Time now) {
  state_ = State::kProbing;
  round_began_ = now;
  wait_ends_ = round_ == 1 ? After(now, settings_.ping.wait) : now;
  peers_.clear();
  peers_.resize(size_t{shape_.nodes} * shape_.rails_per_peer());
  open_pairs_ = row_.size();

  const std::optional<SocketAddress>& address = cluster_.address(nic_);
  if (address && !watch_) {
    route_ = backend_.LookUpRoute(*address, *address);
    if (!route_.device.empty()) watch_.emplace(backend_, route_.device);
  }
  NicInfo info = DescribeNic(cluster_, settings_, nic_, backend_, route_);
  retests_.emplace(WantedGbps(info, settings_.limits), LongestRetests(), jitter_());
  node_.Emit(nic_.rail, std::move(info));

  // Reading the counters has taken time, and the other rails get a period to finish doing so.
  Time start =
      backend_.Now() + settings_.pace +
      settings_.pace * (nic_.rail * shape_.nodes + nic_.node) / (shape_.rails * shape_.nodes);
  for (const Nic to : row_) {
    jobs_.emplace(start, Job{Job::Kind::kPing, to});
    start += settings_.pace;
  }
  // A peer that cannot ping us takes us for gone when its first kCheck fails. Our bandwidth round
  // must reach it before that.
  const Duration grace = CheckInterval() / 2;
  node_.BeginPings(nic_.rail, row_.size(), After(now, LongestPingPhase()), grace);
}

Progress Rail::Poll(Time now) {
  const Round round = node_.RoundAt(now);
  if (round.stage == Round::Stage::kDone) return {.done = true};
  if (round.stage == Round::Stage::kEnding) {
    if (std::optional<PortResult> news = node_.TakePortResult(nic_.rail))
      EndRound(*std::move(news), now);
    return {};
  }
  if (round_ != round.number) {
    if (now < round.start) return {.deadline = round.start};
    round_ = round.number;
    BeginRound(now);
    now = backend_.Now();
  }

  Progress progress = PollProbes(now);
  progress = Combine(progress, QueueBandwidthRounds(now));
  progress = Combine(progress, StartProbe(now));
  if (state_ == State::kLoading) progress = Combine(progress, AwaitLoad(now));
  if (state_ == State::kLingering) progress = Combine(progress, Linger(now));
  return progress;
}

// Probing.

Progress Rail::PollProbes(Time now) {
  return PollEach(probes_, now, [&](const Probe& probe) {
    switch (probe.job.kind) {
      case Job::Kind::kPing: OnPinged(probe, now); break;
      case Job::Kind::kOtherPath: OnPingedAgain(probe, now); break;
      case Job::Kind::kBandwidth: OnMeasured(probe, now); break;
      case Job::Kind::kCheck: OnChecked(probe, now); break;
      case Job::Kind::kFarewell: OnPairIsOver(now); break;
    }
    ReleaseLinkIfIdle();
  });
}

Progress Rail::QueueBandwidthRounds(Time now) {
  if (unmeasured_.empty()) return {};
  if (const Time end = node_.EndOfPings(nic_.rail); now < end) return {.deadline = end};
  // In the order of the row, so that again every NIC has a different target at each step.
  for (const Nic to : row_) {
    if (unmeasured_.contains(to)) jobs_.emplace(now, Job{Job::Kind::kBandwidth, to});
  }
  open_tests_ += unmeasured_.size();
  unmeasured_.clear();
  return {};
}

Progress Rail::StartProbe(Time now) {
  if (jobs_.empty() || probes_.size() == kMaxProbesAtOnce) return {};
  Time due = jobs_.begin()->first;
  if (!probes_.empty()) due = std::max(due, After(probes_.back().expected_end(), kStagger));
  if (now < due) return {.deadline = due};
  const Job job = jobs_.extract(jobs_.begin()).mapped();
  if (!cluster_.address(nic_) || !cluster_.address(job.to)) {
    const std::string& name = cluster_.word(cluster_.address(nic_) ? job.to : nic_);
    PeerAt(job.to).result =
        std::make_unique<PairResult>(PairResult{.to = job.to, .ending = NameIsUnknown(name)});
    AfterPings(job.to, now);
  } else if (!TakeLinkFor(job)) {
    RetryBandwidth(job, now);
  } else if (job.kind != Job::Kind::kCheck || PeerAt(job.to).awaited()) {
    probes_.emplace_back(backend_, settings_, job, *cluster_.address(nic_),
                         *cluster_.address(job.to), now);
  }
  return {.progressed = true};
}

bool Rail::MayBeLate(const Probe& probe, Time now) const {
  const protocol::Report report = probe.report();
  const Outcome outcome = report.ending.outcome;
  if (report.connected || now >= wait_ends_) return false;
  if (outcome != Outcome::kRejected && outcome != Outcome::kUnreachable &&
      outcome != Outcome::kTimeout)
    return false;
  // A request is sent several times, so it had a fair chance if the peer was up for half of the
  // attempt.
  return After(node_.AliveSince(probe.job.to.node), kTimeToListen) >
         probe.started + (now - probe.started) / 2;
}

void Rail::Retry(const Job& job, Duration first_backoff, Time now) {
  Duration& backoff = PeerAt(job.to).backoff;
  backoff = std::clamp(2 * backoff, first_backoff, kLongestBackoff);
  jobs_.emplace(now + backoff, job);
}

void Rail::OnPinged(const Probe& probe, Time now) {
  const Nic to = probe.job.to;
  Peer& peer = PeerAt(to);
  const PairResult result = probe.PingResult();
  // Where nothing listens any longer, the peer has left, and an earlier failure says more.
  if (!peer.result || result.ending.outcome != Outcome::kRejected)
    peer.result = std::make_unique<PairResult>(result);
  if (MayBeLate(probe, now)) return Retry(probe.job, kFirstBackoff, now);

  const bool came_late =
      peer.backoff != Duration::zero() || probe.report().started > probe.started + kLongestSetUp;
  peer.result->may_have_met_tests = settings_.bandwidth && (came_late || round_ > 1);
  peer.reached = probe.report().connected;
  if (peer.reached) node_.NoteAlive(to.node, probe.started);
  if (settings_.has_load() && !result.failed()) probe_times_.Add(now - probe.started);
  peer.result->failed_paths = peer.result->failed() ? 1 : 0;
  peer.paths_left = static_cast<uint8_t>(cluster_.PathsBetween(nic_, to) - 1);
  // They go before the rest of the row, while the peer is sure to stay.
  for (uint8_t path = 0; path < peer.paths_left; ++path)
    jobs_.emplace(Time::min(), Job{Job::Kind::kOtherPath, to});
  if (peer.paths_left == 0) AfterPings(to, now);
}

void Rail::OnPingedAgain(const Probe& probe, Time now) {
  Peer& peer = PeerAt(probe.job.to);
  PairResult& worst = *peer.result;
  PairResult result = probe.PingResult();
  if (probe.report().connected) {
    peer.reached = true;
    node_.NoteAlive(probe.job.to.node, probe.started);
  }
  if (result.ending.outcome != Outcome::kRejected) {
    if (result.failed() && !worst.failed()) std::swap(result, worst);
    worst.latency_us = std::max(worst.latency_us, result.latency_us);
    worst.max_latency_us = std::max(worst.max_latency_us, result.max_latency_us);
    worst.stalled_rounds += result.stalled_rounds;
    worst.paths = static_cast<uint8_t>(worst.paths + result.paths);
    if (!probe.report().ok()) ++worst.failed_paths;
  }
  if (--peer.paths_left == 0) AfterPings(probe.job.to, now);
}

void Rail::AfterPings(Nic to, Time now) {
  Peer& peer = PeerAt(to);
  node_.OnPinged(nic_.rail, to, !peer.result->failed(), now);
  if (peer.result->failed() || !settings_.bandwidth) return Conclude(to, now);
  peer.backoff = {};
  unmeasured_.insert(to);
}

bool Rail::TakeLinkFor(const Job& job) {
  if (job.kind != Job::Kind::kBandwidth || !IsDuplex(settings_)) return true;
  // A client that is frozen would keep its turn for ever.
  return node_.TakeLink(nic_.rail, Duty::kProbing) ||
         backend_.Now() > After(round_began_, settings_.ping.wait + RowTime());
}

void Rail::ReleaseLinkIfIdle() {
  const auto is_bandwidth = [](const Probe& probe) {
    return probe.job.kind == Job::Kind::kBandwidth;
  };
  if (IsDuplex(settings_) && std::ranges::none_of(probes_, is_bandwidth))
    node_.ReleaseLink(nic_.rail, Duty::kProbing);
}

// Those that have refused each other must not all come back at once.
void Rail::RetryBandwidth(const Job& job, Time now) {
  const Duration part_of_a_turn =
      std::clamp<Duration>(settings_.bandwidth->duration / 4, 100us, kLongestBackoff);
  const Duration jitter = part_of_a_turn * static_cast<int64_t>(jitter_() % 64) / 8;
  Retry(job, part_of_a_turn, settings_.bandwidth->duplex ? now + jitter : now);
}

void Rail::OnMeasured(const Probe& probe, Time now) {
  Peer& peer = PeerAt(probe.job.to);
  if (probe.report().server_busy) {
    if (probe.job.retest != 0 && retests_->IsTimeUp(now)) return AfterTest(probe, false, now);
    peer.busy_until = std::min(peer.busy_until, After(now, LongestPingPhase() + RowTime()));
    if (now < peer.busy_until) return RetryBandwidth(probe.job, now);
    // Rounds that follow each other without a break can keep a healthy server busy. The pair then
    // has no rate until a later round.
    if (settings_.every) return AfterTest(probe, false, now);
  }
  probe.AddBandwidthTo(*peer.result);
  standstill_ = std::max(standstill_, probe.standstill());
  // A test that waited for a retransmission has shown a fault already.
  const bool is_sound = probe.report().ok() || probe.FoundItsPortTaken();
  AfterTest(probe, is_sound && peer.result->stalled_rounds == 0, now);
}

void Rail::AfterTest(const Probe& probe, bool has_a_sound_rate, Time now) {
  Peer& peer = PeerAt(probe.job.to);
  peer.backoff = {};
  peer.busy_until = kNever;
  if (!has_a_sound_rate || !retests_->Hold(probe, peer.result->gbps)) Conclude(probe.job.to, now);
  if (--open_tests_ != 0) return;
  for (const Nic to : retests_->TakeSettled(now)) Conclude(to, now);
  if (const std::optional<Retests::Next> next = retests_->TakeNext(now)) {
    jobs_.emplace(next->start, next->job);
    ++open_tests_;
  }
}

void Rail::Conclude(Nic to, Time now) {
  const std::unique_ptr<PairResult> result = std::move(PeerAt(to).result);
  result->to_name = cluster_.name(to.node);
  result->missed_limit = settings_.limits.MissedBy(*result);
  PeerAt(to).passed = !result->failed();
  result->to_address = cluster_.AddressText(to);
  if (result->failed()) result->to_switch = cluster_.switch_name(to);
  node_.Emit(nic_.rail, std::move(*result));
  // A standing probe's peers wait for nobody.
  if (!settings_.bandwidth || !PeerAt(to).passed || settings_.every) return OnPairIsOver(now);
  jobs_.emplace(now, Job{Job::Kind::kFarewell, to});
}

void Rail::OnPairIsOver(Time now) {
  if (--open_pairs_ != 0) return;
  if (!settings_.has_load()) return BeginLingering(now);
  BeginLoading();
}

void Rail::BeginLoading() {
  state_ = State::kLoading;
  LoadPeers peers{
      .probe_time = probe_times_.Percentile(500), .wait_ends = wait_ends_, .row_time = RowTime()};
  for (const Nic to : row_) {
    if (to.rail != nic_.rail) continue;
    if (!PeerAt(to).reached) continue;
    peers.reached.push_back(to.node);
    // A peer that started late waits that much longer for a dead one.
    peers.wait_ends =
        std::max(peers.wait_ends, After(node_.AliveSince(to.node), settings_.ping.wait));
    if (PeerAt(to).passed) peers.good.insert(to.node);
  }
  node_.OnProbed(nic_.rail, std::move(peers));
}

Progress Rail::AwaitLoad(Time now) {
  const bool is_loaded = node_.IsLoaded(nic_.rail);
  // Until now this thread may have had work of its own.
  if (const std::optional<TimeSpan> span = node_.TakeLoadSpan(nic_.rail))
    load_watch_.emplace(TimeSpan{std::max(span->start, backend_.Now()), span->end},
                        settings_.load.duration);
  const Time deadline = load_watch_ ? load_watch_->Advance(now) : kNever;
  if (!is_loaded) return {.deadline = deadline};
  if (load_watch_) standstill_ = std::max(standstill_, load_watch_->longest());
  load_watch_.reset();
  BeginLingering(now);
  return {.progressed = true};
}

// Lingering.

void Rail::BeginLingering(Time now) {
  state_ = State::kLingering;
  lingering_ends_ = After(now, RowTime());
  // A standing probe serves between its rounds as well.
  if (settings_.every) return;
  for (const Nic to : row_) {
    if (!PeerAt(to).awaited()) continue;
    ++awaited_;
    jobs_.emplace(now + CheckInterval(), Job{Job::Kind::kCheck, to});
  }
}

Progress Rail::Linger(Time now) {
  const Visits visits = node_.TakeVisits(nic_.rail);
  for (const Nic from : visits.finished) StopAwaiting(PeerAt(from));
  const bool idle =
      awaited_ == 0 && probes_.empty() && (settings_.every || !visits.has_connections);
  if (idle || now >= lingering_ends_) {
    state_ = State::kSettled;
    jobs_.clear();
    probes_.clear();
    node_.OnSettled();
    return {};
  }
  // A client that is frozen in mid-test would stay connected for ever.
  if (awaited_ == 0) lingering_ends_ = std::min(lingering_ends_, After(now, 2 * timeout_));
  return {.deadline = lingering_ends_};
}

void Rail::StopAwaiting(Peer& peer) {
  if (awaited_ != 0 && peer.awaited()) --awaited_;
  peer.has_probed_us = true;
}

void Rail::OnChecked(const Probe& probe, Time now) {
  if (!probe.report().ok()) return StopAwaiting(PeerAt(probe.job.to));
  jobs_.emplace(now + CheckInterval(), probe.job);
}

void Rail::EndRound(PortResult news, Time now) {
  state_ = State::kWaiting;
  news.seconds = std::chrono::duration<double>(now - round_began_).count();
  news.standstill_seconds = std::chrono::duration<double>(std::exchange(standstill_, {})).count();
  if (watch_) {
    for (protocol::PortChange& change : watch_->TakeChanges()) {
      if (change.port == route_.port) news.counters = std::move(change);
    }
  }
  news.missed_limit = settings_.limits.MissedBy(news);
  std::vector<PortCounter> counters = std::move(news.counters.moved);
  do {
    news.counters.moved = TakeSome(counters, kMostCountersInALine);
    node_.Emit(nic_.rail, news);
    news = {.counters = news.counters};
  } while (!counters.empty());
  node_.OnEnded(now);
}

}  // namespace simverbs::mesh
