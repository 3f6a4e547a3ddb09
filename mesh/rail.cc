#include "rail.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "nic_info.h"
#include "simverbs/protocol/payload.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh {
namespace {

using namespace std::chrono_literals;
using protocol::Outcome;

// A probe that has overrun by this much no longer holds up the next.
constexpr Duration kStagger = 50ms;
constexpr size_t kMaxProbesAtOnce = 256;
// A node that is alive on one rail listens on all of them within this time.
constexpr Duration kTimeToListen = 1s;
constexpr Duration kFirstBackoff = 100ms;
constexpr Duration kLongestBackoff = 2s;

protocol::Ending NameIsUnknown(const std::string& name) {
  return {.outcome = Outcome::kUnreachable,
          .message = "the name " + Quote(name) + " does not resolve",
          .advice = "Check its spelling in the hosts file, and `getent hosts` on the nodes.",
          .phase = "look up"};
}

// Takes as many as fit in a line from the front of `counters`.
std::vector<PortCounter> TakeSome(std::vector<PortCounter>& counters) {
  const auto end =
      counters.begin() + static_cast<ptrdiff_t>(std::min(counters.size(), kMostCountersInALine));
  std::vector<PortCounter> some(counters.begin(), end);
  counters.erase(counters.begin(), end);
  return some;
}

}  // namespace

Rail::Rail(Node& node, uint32_t rail, Backend& backend)
    : node_(node),
      settings_(node.settings_),
      shape_(node.cluster_.shape()),
      nic_{node.index_, rail},
      backend_(backend),
      timeout_(settings_.ping.timeout),
      jitter_(1 + nic_.node * kMaxRails + rail) {
  // At each step every NIC has a different target.
  for (uint32_t shift = 1; shift < shape_.nodes; ++shift) {
    for (uint32_t turn = 0; turn < shape_.rails_per_peer(); ++turn)
      row_.push_back({(nic_.node + shift) % shape_.nodes, (rail + turn) % shape_.rails});
  }
}

Duration Rail::RowTime() const {
  const Duration turn = settings_.bandwidth ? settings_.bandwidth->duration : Duration::zero();
  const double seconds = static_cast<double>(row_.size()) *
                         std::chrono::duration<double>(2 * kStagger + 3 * turn).count();
  return std::chrono::duration_cast<Duration>(
             std::chrono::duration<double>(std::min(seconds, 1e8))) +
         2 * timeout_;
}

void Rail::BeginRound(Time now) {
  round_ = node_.round_;
  state_ = State::kProbing;
  round_began_ = now;
  wait_ends_ = round_ == 1 ? After(now, settings_.ping.wait) : now;
  peers_.clear();
  peers_.resize(size_t{shape_.nodes} * shape_.rails_per_peer());
  untold_ = row_.size();
  Time start =
      now + settings_.pace * (nic_.rail * shape_.nodes + nic_.node) / (shape_.rails * shape_.nodes);
  for (const Nic to : row_) {
    jobs_.emplace(start, Job{Job::Kind::kPing, to});
    start += settings_.pace;
  }

  const std::optional<SocketAddress>& address = node_.cluster_.address(nic_);
  if (address && !watch_) {
    route_ = backend_.LookUpRoute(*address, *address);
    if (!route_.device.empty()) watch_.emplace(backend_, route_.device);
  }
  node_.Tell(nic_.rail, DescribeNic(node_.cluster_, settings_, nic_, backend_, route_));
  if (!address) {
    listener_ending_ = NameIsUnknown(node_.cluster_.word(nic_));
    return;
  }
  if (settings_.has_incast || settings_.has_permutation)
    load_.emplace(node_.cluster_, settings_, nic_, backend_, route_,
                  [this](LoadResult result) { TellLoad(std::move(result)); });
  if (server_ && server_->listening()) return;
  listener_ending_ = {};
  server_.emplace(backend_, ServerConfig(settings_, *address), static_cast<EngineObserver*>(this));
}

Progress Rail::Poll(Time now) {
  if (!node_.round_start_) {
    node_.round_start_ = now;
    node_.Tell(0, Started{settings_.command, settings_.limits.max_retransmits});
  }
  if (node_.done_) {
    server_.reset();
    load_.reset();
    return {.done = true};
  }
  if (round_ != node_.round_) state_ = State::kWaiting;
  if (state_ == State::kWaiting && now >= *node_.round_start_) BeginRound(now);

  Progress progress = server_ ? server_->Poll(now) : Progress{};
  progress = Both(progress, PollProbes(now));
  progress = Both(progress, StartProbe(now));
  if (load_) progress = Both(progress, load_->Poll(now));
  if (state_ == State::kLoading && (!load_ || load_->done())) {
    BeginStaying(now);
    progress.progressed = true;
  }
  if (state_ == State::kStaying) {
    const bool idle = awaited_ == 0 && probes_.empty() &&
                      (settings_.every || !server_ || server_->open_connections() == 0);
    if (idle || now >= stay_ends_) {
      state_ = State::kSettled;
      jobs_.clear();
      probes_.clear();
      node_.OnRailSettled(now);
      return {.progressed = true};
    }
    // A client that is frozen in mid-test would stay connected for ever.
    if (awaited_ == 0) stay_ends_ = std::min(stay_ends_, After(now, 2 * timeout_));
    progress.deadline = std::min(progress.deadline, stay_ends_);
  }
  if (state_ == State::kWaiting)
    progress.deadline = std::min(progress.deadline, *node_.round_start_);
  progress.done = false;
  return progress;
}

// Probing.

Progress Rail::PollProbes(Time now) {
  Progress all;
  for (auto probe = probes_.begin(); probe != probes_.end();) {
    const Progress progress = probe->Poll(now);
    if (!progress.done) {
      all = Both(all, progress);
      ++probe;
      continue;
    }
    switch (probe->job.kind) {
      case Job::Kind::kPing: OnPinged(*probe, now); break;
      case Job::Kind::kOtherPath: OnPingedAgain(*probe, now); break;
      case Job::Kind::kBandwidth: OnMeasured(*probe, now); break;
      case Job::Kind::kCheck: OnChecked(*probe, now); break;
    }
    probe = probes_.erase(probe);
  }
  return all;
}

Progress Rail::StartProbe(Time now) {
  if (jobs_.empty() || probes_.size() == kMaxProbesAtOnce) return {};
  Time due = jobs_.begin()->first;
  if (!probes_.empty()) due = std::max(due, After(probes_.back().expected_end, kStagger));
  if (now < due) return {.deadline = due};
  const Job job = jobs_.extract(jobs_.begin()).mapped();
  const Cluster& cluster = node_.cluster_;
  if (!cluster.address(nic_) || !cluster.address(job.to)) {
    const std::string& name = cluster.word(cluster.address(nic_) ? job.to : nic_);
    PeerAt(job.to).result =
        std::make_unique<PairResult>(PairResult{.to = job.to, .ending = NameIsUnknown(name)});
    Conclude(job.to, now);
  } else if (MustLeaveTheLink(job)) {
    RetryBandwidth(job, now);
  } else if (job.kind != Job::Kind::kCheck || PeerAt(job.to).awaited()) {
    probes_.emplace_back(backend_, settings_, job, *cluster.address(nic_), *cluster.address(job.to),
                         now);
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
  return After(node_.alive_since_[probe.job.to.node], kTimeToListen) >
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

  peer.reached = probe.report().connected;
  if (peer.reached) node_.NoteAlive(to.node, probe.started);
  if (load_ && !result.failed()) probe_times_.Add(now - probe.started);
  peer.result->failed_paths = peer.result->failed() ? 1 : 0;
  peer.paths_left = static_cast<uint8_t>(node_.cluster_.PathsBetween(nic_, to) - 1);
  // They go before the rest of the row, while the peer is sure to stay.
  for (uint8_t path = 0; path < peer.paths_left; ++path)
    jobs_.emplace(Time::min(), Job{Job::Kind::kOtherPath, to});
  if (peer.paths_left == 0) AfterPings(to, now);
}

void Rail::OnPingedAgain(const Probe& probe, Time now) {
  Peer& peer = PeerAt(probe.job.to);
  PairResult& worst = *peer.result;
  PairResult result = probe.PingResult();
  peer.reached |= probe.report().connected;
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
  if (peer.result->failed() || !settings_.bandwidth) return Conclude(to, now);
  peer.backoff = {};
  jobs_.emplace(now, Job{Job::Kind::kBandwidth, to});
}

// A duplex round fills both directions, so a NIC is then a client or a server, and not both.
bool Rail::NeedsTheLink() const {
  const auto is_bandwidth = [](const Probe& probe) {
    return probe.job.kind == Job::Kind::kBandwidth;
  };
  return settings_.bandwidth && settings_.bandwidth->duplex &&
         std::ranges::any_of(probes_, is_bandwidth);
}

bool Rail::MustLeaveTheLink(const Job& job) const {
  if (job.kind != Job::Kind::kBandwidth || !settings_.bandwidth->duplex) return false;
  // A client that is frozen would keep its turn for ever.
  if (backend_.Now() > After(round_began_, settings_.ping.wait + RowTime())) return false;
  return std::ranges::count(server_->Running(), protocol::Mode::kBandwidth,
                            &protocol::Report::mode) != 0;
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
    peer.busy_until = std::min(peer.busy_until, After(now, RowTime()));
    if (now < peer.busy_until) return RetryBandwidth(probe.job, now);
  }
  probe.AddBandwidthTo(*peer.result);
  Conclude(probe.job.to, now);
}

void Rail::Conclude(Nic to, Time now) {
  const std::unique_ptr<PairResult> result = std::move(PeerAt(to).result);
  result->to_name = node_.cluster_.name(to.node);
  result->missed_limit = settings_.limits.MissedBy(*result);
  PeerAt(to).passed = !result->failed();
  result->to_address = node_.cluster_.AddressText(to);
  if (result->failed()) result->to_switch = node_.cluster_.switch_name(to);
  node_.Tell(nic_.rail, std::move(*result));
  if (--untold_ != 0) return;
  if (!settings_.has_incast && !settings_.has_permutation) return BeginStaying(now);
  state_ = State::kLoading;
  node_.OnRailProbed(now);
}

// Loading.

void Rail::BeginLoad(Time now) {
  if (!load_) return;
  // A peer may wait for a late node, and then for a dead one.
  LoadRounds::Peers peers{.probe_time = probe_times_.Percentile(500),
                          .patience = std::max(wait_ends_ - now, Duration::zero()) + RowTime()};
  for (const Nic to : row_) {
    if (to.rail != nic_.rail) continue;
    if (PeerAt(to).reached) peers.reached.push_back(to.node);
    if (PeerAt(to).passed) peers.good.insert(to.node);
  }
  load_->Begin(std::move(peers), now);
}

void Rail::TellLoad(LoadResult result) {
  std::vector<PortCounter> counters = std::move(result.counters);
  do {
    result.counters = TakeSome(counters);
    node_.Tell(nic_.rail, result);
    result = {.step = result.step, .pattern = result.pattern, .seconds = result.seconds};
  } while (!counters.empty());
}

// Staying.

void Rail::BeginStaying(Time now) {
  state_ = State::kStaying;
  stay_ends_ = After(now, RowTime());
  // A standing probe serves between its rounds as well.
  if (settings_.every) return;
  for (const Nic to : row_) {
    if (!PeerAt(to).awaited()) continue;
    ++awaited_;
    jobs_.emplace(now + timeout_ / 4, Job{Job::Kind::kCheck, to});
  }
}

void Rail::StopAwaiting(Peer& peer) {
  if (awaited_ != 0 && peer.awaited()) --awaited_;
  peer.has_probed_us = true;
}

void Rail::OnChecked(const Probe& probe, Time now) {
  if (!probe.report().ok()) return StopAwaiting(PeerAt(probe.job.to));
  jobs_.emplace(now + timeout_ / 4, probe.job);
}

// Serving.

void Rail::OnEnded(const protocol::Report& report) {
  if (report.number == 0) listener_ending_ = report.ending;
  const std::optional<Nic> from = node_.cluster_.NicAt(report.path.peer.ip);
  if (!from || !shape_.HasPair(*from, nic_)) return;
  node_.NoteAlive(from->node, backend_.Now());
  if (report.server_busy) return;
  if (!report.ok()) TellHeard(report);
  if (!report.connected && report.stats.recv_msgs == 0) return;
  Peer& peer = PeerAt(*from);
  const bool is_ping = report.mode == protocol::Mode::kPing;
  const bool is_whole =
      is_ping && report.pings == settings_.ping.count * settings_.ping.sizes.size();
  const bool is_check = is_ping && !is_whole && report.ok() && report.pings == 1;
  const bool paths_follow =
      is_ping && !is_check && ++peer.pings_served < node_.cluster_.PathsBetween(*from, nic_);
  if (!paths_follow && !(is_whole && settings_.bandwidth)) StopAwaiting(peer);
}

// A ping's data goes to the server and back. If it is right here, a client that finds it wrong has
// been sent it so.
void Rail::OnPing(protocol::Role /*role*/, std::span<const std::byte> data,
                  Duration /*round_trip*/) {
  constexpr std::string_view kOpening = "rdma-ping-";
  constexpr size_t kLongestOpening = 32;
  if (data.size() <= kLongestOpening) return;
  const std::string_view opening(reinterpret_cast<const char*>(data.data()), kLongestOpening);
  const std::string_view number =
      opening.substr(kOpening.size(), opening.find(':', kOpening.size()) - kOpening.size());
  std::vector<std::byte> expected(data.size());
  protocol::FillPayload(ParseInteger(number).value_or(0), expected);
  const bool is_right = std::memcmp(expected.data(), data.data(), data.size()) == 0;
  wrong_pings_ = wrong_pings_.value_or(0) + (is_right ? 0 : 1);
}

void Rail::TellHeard(const protocol::Report& report) {
  const std::optional<Nic> from = node_.cluster_.NicAt(report.path.peer.ip);
  if (!from || !shape_.HasPair(*from, nic_)) return;
  const Reach reach = report.stats.recv_msgs != 0 ? Reach::kMessage : Reach::kRequest;
  if (Reach& told = PeerAt(*from).told_reach; reach > told) {
    told = reach;
    node_.Tell(nic_.rail, Heard{*from, reach});
  }
}

void Rail::EndRound(Time now) {
  if (server_ && !settings_.every) {
    for (const protocol::Report& report : server_->Running()) TellHeard(report);
  }
  PortNews news{.listener = listener_ending_,
                .seconds = std::chrono::duration<double>(now - round_began_).count(),
                .wrong_pings = std::exchange(wrong_pings_, std::nullopt)};
  if (watch_) {
    for (protocol::PortChange& change : watch_->TakeChanges()) {
      if (change.port == route_.port) news.counters = std::move(change);
    }
  }
  news.missed_limit = settings_.limits.MissedBy(news);
  std::vector<PortCounter> counters = std::move(news.counters.moved);
  do {
    news.counters.moved = TakeSome(counters);
    node_.Tell(nic_.rail, news);
    news = {.counters = news.counters};
  } while (!counters.empty());
}

}  // namespace simverbs::mesh
