// What a TCP socket does while its peer cannot be reached, as in Linux's net/ipv4/tcp_timer.c.
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <utility>

#include "tcp.h"

namespace simverbs::linux_model {

bool Tcp::IsOwn(const Packet& packet) const {
  return packet.is_tcp() && packet.source == local_ && packet.destination == peer_;
}

bool Tcp::AwaitsAcknowledgement() const {
  return !unsent_.empty() ||
         network_.links().Holds({local_.ip, peer_.ip}, [&](const Packet& packet) {
           return IsOwn(packet) && packet.kind != Packet::Kind::kWindowUpdate &&
                  packet.kind != Packet::Kind::kFinAck;
         });
}

bool Tcp::HasPath() const {
  return network_.HasPath(
      {.from = host_, .to = peer_host_, .source = local_, .destination = peer_});
}

void Tcp::OnPathsChanged() {
  if (!HasPath()) return StartOutageTimers();
  if (!retransmission_timer_) return;
  network_.clock().Cancel(*std::exchange(retransmission_timer_, std::nullopt));
  // A sender that waits for a window probes for it, and so learns if its peer has rebooted.
  if (!unsent_.empty()) Emit(Packet::Kind::kKeepAlive);
}

void Tcp::StartOutageTimers() {
  // The 15 retransmissions of tcp_retries2 take this long.
  constexpr Duration kDefaultTimeout = std::chrono::milliseconds(924'600);
  if (!Peer()) return;
  Clock& clock = network_.clock();
  if (!retransmission_timer_ && AwaitsAcknowledgement()) {
    const std::chrono::milliseconds own(options_.Number(IPPROTO_TCP, TCP_USER_TIMEOUT));
    const Duration timeout = own.count() != 0 ? own : kDefaultTimeout;
    retransmission_timer_ = clock.Schedule(After(clock.now(), timeout), [this] { GiveUp(); });
  }
  if (!keep_alive_timer_ && Flag(SOL_SOCKET, SO_KEEPALIVE)) {
    // Until now each probe would have been answered.
    const std::chrono::seconds idle(options_.Number(IPPROTO_TCP, TCP_KEEPIDLE));
    ScheduleKeepAlive(After(clock.now(), idle - (clock.now() - last_heard_) % idle), 0);
  }
}

void Tcp::ScheduleKeepAlive(Time time, int unanswered) {
  keep_alive_timer_ =
      network_.clock().Schedule(time, [this, time, unanswered, heard = last_heard_] {
        keep_alive_timer_.reset();
        if (!Flag(SOL_SOCKET, SO_KEEPALIVE)) return;
        // Any segment from the peer starts the idle time and the count again.
        if (last_heard_ != heard) return OnPathsChanged();
        const std::chrono::seconds idle(options_.Number(IPPROTO_TCP, TCP_KEEPIDLE));
        const std::chrono::seconds interval(options_.Number(IPPROTO_TCP, TCP_KEEPINTVL));
        const std::chrono::milliseconds timeout(options_.Number(IPPROTO_TCP, TCP_USER_TIMEOUT));
        const bool has_had_enough = timeout.count() != 0
                                        ? unanswered != 0 && idle + unanswered * interval >= timeout
                                        : unanswered >= options_.Number(IPPROTO_TCP, TCP_KEEPCNT);
        if (has_had_enough && !retransmission_timer_) return GiveUp();
        if (HasPath()) return Emit(Packet::Kind::kKeepAlive);
        ScheduleKeepAlive(After(time, interval), unanswered + 1);
      });
}

void Tcp::CancelOutageTimers() {
  for (std::optional<Clock::EventId>* timer : {&retransmission_timer_, &keep_alive_timer_}) {
    if (*timer) network_.clock().Cancel(*std::exchange(*timer, std::nullopt));
  }
}

void Tcp::GiveUp() {
  network_.links().Drop([&](const Packet& packet) { return IsOwn(packet); });
  network_.Send({Packet::Kind::kReset, host_, peer_host_, local_, peer_});
  Finish(ETIMEDOUT);
}

bool Tcp::IsKeptForADeadPeer() const {
  if (!has_peer_lost_power_) return false;
  // A pool of outgoing connections may rightly notice only when it next uses one.
  if (state_ == State::kClose) return is_passive_;
  return state_ == State::kEstablished && !retransmission_timer_ && !Flag(SOL_SOCKET, SO_KEEPALIVE);
}

// The reset that Disconnect sends finds no path.
void Tcp::OnPowerOff(HostId host) {
  if (Peer() && peer_host_ == host) has_peer_lost_power_ = true;
  if (host != host_ || state_ == State::kClose) return;
  Disconnect();
  if (is_orphan_) network_.Destroy(*this);
}

void Tcp::ConnectAndClose(const Endpoint& peer) {
  is_orphan_ = true;
  if (Connect(peer) != -EINPROGRESS) network_.Destroy(*this);
}

}  // namespace simverbs::linux_model
