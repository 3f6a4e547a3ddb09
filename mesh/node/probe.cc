#include "probe.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "simverbs/text/display.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh {
namespace {

constexpr int kRetestsInOneTest = 16;

protocol::Config KindOf(const Settings& settings, Job::Kind kind) {
  if (kind == Job::Kind::kCheck || kind == Job::Kind::kFarewell) return OneSmallPing(settings);
  return kind == Job::Kind::kBandwidth ? *settings.bandwidth : settings.ping;
}

protocol::Config ConfigFor(const Settings& settings, const Job& job, const SocketAddress& from,
                           const SocketAddress& to) {
  protocol::Config config = Between(KindOf(settings, job.kind), from, to);
  config.source->port = job.source_port;
  if (job.retest != 0) config.duration /= kRetestsInOneTest;
  return config;
}

double Gigabits(uint64_t bytes, Duration time) {
  return time > Duration::zero()
             ? 8 * static_cast<double>(bytes) / static_cast<double>(time.count())
             : 0;
}

}  // namespace

protocol::Ending NameIsUnknown(const std::string& name) {
  return {.outcome = protocol::Outcome::kUnreachable,
          .message = "the name " + Quote(name) + " does not resolve",
          .advice = "Check its spelling in the hosts file, and `getent hosts` on the nodes.",
          .phase = "look up"};
}

protocol::Config OneSmallPing(const Settings& settings) {
  constexpr uint32_t kSmallBytes = 64;
  protocol::Config config = settings.ping;
  config.size = std::min(config.size, kSmallBytes);
  config.sizes.clear();
  config.count = 1;
  return config;
}

protocol::Config Between(protocol::Config kind, const SocketAddress& from,
                         const SocketAddress& to) {
  kind.source = SocketAddress{from.ip, 0, from.scope};
  // A link-local peer is reached through our own interface.
  kind.address = {to.ip, kind.address.port, from.scope};
  kind.wait = {};
  return kind;
}

protocol::Config ServerConfig(const Settings& settings, const SocketAddress& address) {
  protocol::Config config = settings.ping;
  config.role = protocol::Role::kServer;
  config.address = {address.ip, config.address.port, address.scope};
  config.sizes.clear();
  config.count = 0;
  config.note = settings.run;
  config.persistent = config.any_mode = true;
  config.bandwidth_turn =
      config.timeout + (settings.bandwidth ? settings.bandwidth->duration : Duration::zero());
  return config;
}

Probe::Probe(Backend& backend, const Settings& settings, Job job, const SocketAddress& from,
             const SocketAddress& to, Time now)
    : job(job),
      started(now),
      expected_end_(job.kind == Job::Kind::kBandwidth ? After(now, settings.bandwidth->duration)
                                                      : now),
      client_(backend, ConfigFor(settings, job, from, to), this) {}

Progress Probe::Poll(Time now) {
  Progress progress = client_.Poll(now);
  if (job.kind != Job::Kind::kBandwidth) return progress;
  const uint64_t writes = client_.latency().count();
  if (std::exchange(writes_, writes) != writes) expected_end_ = std::max(expected_end_, now);
  // A shorter test gets no tighter watch, which the verbs that close a connection would set off.
  constexpr Duration kUsualTest = std::chrono::milliseconds(500);
  if (writes != 0 && !watch_) watch_.emplace(TimeSpan{now, kNever}, kUsualTest);
  if (watch_) progress.deadline = std::min(progress.deadline, watch_->Advance(now));
  return progress;
}

void Probe::OnPing(protocol::Role /*role*/, std::span<const std::byte> /*data*/,
                   Duration round_trip) {
  if (++pings_ > 1) slowest_later_ping_ = std::max(slowest_later_ping_, round_trip);
}

PairResult Probe::PingResult() const {
  const protocol::Report total = report();
  const protocol::Config& config = client_.config();
  PairResult result{.to = job.to, .ending = total.ending, .stalled_rounds = total.stalled_rounds};
  result.to_run = Printable(total.peer_note.substr(0, kMaxNameBytes));
  if (client_.latency().count() != 0) {
    result.latency_us = Microseconds(client_.latency().min());
    // The first ping may find the server in a control verb, and the server then keeps quiet for the
    // others. But a wait for a retransmission counts in any ping.
    const bool first_counts = pings_ < 2 || total.stalled_rounds != 0;
    result.max_latency_us =
        Microseconds(first_counts ? client_.latency().max() : slowest_later_ping_);
  }
  if (total.connected)
    result.reach = total.stats.recv_msgs != 0 ? Reach::kMessage : Reach::kRequest;
  const uint64_t sizes_passed = total.pings / config.count;
  if (total.ok() || sizes_passed == 0 || sizes_passed >= config.sizes.size() ||
      total.pings % config.count != 0 || total.ending.outcome == protocol::Outcome::kDataMismatch)
    return result;
  if (config.sizes[sizes_passed - 1] == config.sizes[sizes_passed]) return result;
  result.passing_size = config.sizes[sizes_passed - 1];
  result.failing_size = config.sizes[sizes_passed];
  // A ping's first go-ahead says that the client's data has arrived.
  result.lost = total.stats.recv_msgs == 2 * total.pings ? Lost::kClients : Lost::kServers;
  return result;
}

void Probe::AddBandwidthTo(PairResult& result) const {
  const protocol::Report total = report();
  result.stalled_rounds += total.stalled_rounds;
  // A retest may find its port taken, or a peer that has waited long enough.
  if (job.retest != 0 && !total.connected) return;
  if (!total.ok()) {
    result.ending = total.ending;
    result.ending.phase = "bw: " + total.ending.phase;
    return;
  }
  double gbps = Gigabits(total.bytes, total.ended - total.started);
  // In duplex the slower direction counts.
  if (total.peer_pings != 0)
    gbps = std::min(gbps, Gigabits(total.peer_pings * total.size, total.peer_elapsed));
  result.gbps = std::max(result.gbps, gbps);
}

// Drivers differ in how they say so, but none needs the peer's answer for it.
bool Probe::FoundItsPortTaken() const {
  const protocol::Report total = report();
  return job.source_port != 0 && !total.connected &&
         total.ending.outcome != protocol::Outcome::kTimeout &&
         total.ending.outcome != protocol::Outcome::kRejected;
}

Duration Probe::LengthOfARetest() const {
  const protocol::Report total = report();
  const Duration length = total.connected ? total.ended - total.started : Duration::zero();
  // It is shorter than the first test only in the time before its queue drains.
  const Duration timed = job.retest == 0 ? client_.config().duration : Duration::zero();
  return std::max(length - timed, Duration::zero()) + timed / kRetestsInOneTest;
}

}  // namespace simverbs::mesh
