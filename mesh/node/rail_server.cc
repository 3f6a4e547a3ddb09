#include "rail_server.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "probe.h"
#include "simverbs/protocol/payload.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh {

Progress RailServer::Poll(Time now) {
  const Round round = rail_.node.RoundAt(now);
  if (round.stage == Round::Stage::kDone) {
    engine_.reset();
    return {.done = true};
  }
  if (begun_round_ != round.number && now >= round.start) {
    begun_round_ = round.number;
    BeginRound();
  }
  Progress progress = engine_ ? engine_->Poll(now) : Progress{};
  ShareVisits();
  if (round.stage == Round::Stage::kEnding && ended_round_ != round.number) {
    ended_round_ = round.number;
    EndRound();
  }
  if (begun_round_ != round.number) progress.deadline = std::min(progress.deadline, round.start);
  progress.done = false;
  return progress;
}

void RailServer::BeginRound() {
  const Shape& shape = rail_.cluster.shape();
  clients_.assign(size_t{shape.nodes} * shape.rails_per_peer(), {});
  const std::optional<SocketAddress>& address = rail_.cluster.address(rail_.nic);
  if (!address) {
    listener_ending_ = NameIsUnknown(rail_.cluster.word(rail_.nic));
    return;
  }
  if (engine_ && engine_->listening()) return;
  listener_ending_ = {};
  protocol::Config config = ServerConfig(rail_.settings, *address);
  config.quiet_time = std::min(rail_.settings.quiet_time, config.timeout / 4);
  engine_.emplace(rail_.backend, config, static_cast<EngineObserver*>(this));
}

void RailServer::EndRound() {
  if (engine_ && !rail_.settings.every) {
    for (const protocol::Report& report : engine_->Running()) EmitHeard(report);
    engine_.reset();
  }
  rail_.node.HandOver(rail_.nic.rail, {.listener = listener_ending_,
                                       .wrong_pings = std::exchange(wrong_pings_, std::nullopt)});
}

void RailServer::ShareVisits() {
  if (!engine_) return;
  if (IsDuplex(rail_.settings) && std::ranges::count(engine_->Running(), protocol::Mode::kBandwidth,
                                                     &protocol::Report::mode) == 0)
    rail_.node.ReleaseLink(rail_.nic.rail, Duty::kServing);
  const bool has_connections = engine_->open_connections() != 0;
  if (visits_.finished.empty() && visits_.has_connections == has_connections) return;
  visits_.has_connections = has_connections;
  rail_.node.AddVisits(rail_.nic.rail, visits_);
  visits_.finished.clear();
}

// The engine asks this just before it gives a client its turn.
bool RailServer::NeedsTheLink() const {
  // In later rounds the nodes are out of step, and a client could meet a ping phase on every try.
  if (begun_round_ == 1 && rail_.backend.Now() < rail_.node.EndOfPings(rail_.nic.rail)) return true;
  return IsDuplex(rail_.settings) && !rail_.node.TakeLink(rail_.nic.rail, Duty::kServing);
}

uint32_t RailServer::ExpectedSize(protocol::Mode mode) const {
  const Settings& settings = rail_.settings;
  if (mode == protocol::Mode::kPing) return settings.ping.size;
  return settings.bandwidth ? settings.bandwidth->size : 0;
}

std::optional<Nic> RailServer::PeerOf(const protocol::Report& report) const {
  const std::optional<Nic> from = rail_.cluster.NicAt(report.path.peer.ip);
  return from && rail_.cluster.shape().HasPair(*from, rail_.nic) ? from : std::nullopt;
}

void RailServer::OnEnded(const protocol::Report& report) {
  if (report.number == 0) listener_ending_ = report.ending;
  const std::optional<Nic> from = PeerOf(report);
  if (!from) return;
  rail_.node.NoteAlive(from->node, rail_.backend.Now());
  if (report.server_busy) return;
  if (!report.ok()) EmitHeard(report);
  if (!report.connected && report.stats.recv_msgs == 0) return;
  const Settings& settings = rail_.settings;
  const bool is_ping = report.mode == protocol::Mode::kPing;
  const bool is_whole = is_ping && report.pings == settings.ping.count * settings.ping.sizes.size();
  const bool is_check = is_ping && !is_whole && report.ok() && report.pings == 1;
  const bool paths_follow =
      is_ping && !is_check &&
      ++ClientAt(*from).pings_served < rail_.cluster.PathsBetween(*from, rail_.nic);
  if (paths_follow) return;
  if (is_ping) rail_.node.OnPingedBy(rail_.nic.rail, *from);
  // Bandwidth tests follow the pings until the client's farewell.
  const bool tests_follow = is_ping ? is_whole && settings.bandwidth : report.ok();
  if (!tests_follow) visits_.finished.push_back(*from);
}

// A ping's data goes to the server and back. If it is right here, a client that finds it wrong has
// been sent it so.
void RailServer::OnPing(protocol::Role /*role*/, std::span<const std::byte> data,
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

void RailServer::EmitHeard(const protocol::Report& report) {
  const std::optional<Nic> from = PeerOf(report);
  if (!from) return;
  const Reach reach = report.stats.recv_msgs != 0 ? Reach::kMessage : Reach::kRequest;
  if (Reach& told = ClientAt(*from).reported_reach; reach > told) {
    told = reach;
    rail_.node.Emit(rail_.nic.rail, Heard{*from, reach});
  }
}

}  // namespace simverbs::mesh
