// What a TCP socket sends, and what it does with the segments that arrive.
#include <netinet/in.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <utility>

#include "tcp.h"

namespace simverbs::linux_model {

void Tcp::Emit(Packet::Kind kind, std::string bytes, size_t window) {
  if (!network_.Send({kind, host_, peer_host_, local_, peer_, std::move(bytes), window}))
    StartOutageTimers();
}

// A listener with a full backlog drops a SYN. It is sent again after 1 s, 2 s, 4 s and so on.
void Tcp::SendSyn(int tries) {
  constexpr int kMostDoublings = 7;
  if (tries > options_.Number(IPPROTO_TCP, TCP_SYNCNT)) return Finish(ETIMEDOUT);
  Emit(Packet::Kind::kSyn, "", receive_window_);
  Clock& clock = network_.clock();
  const Duration wait = std::chrono::seconds(1 << std::min(tries, kMostDoublings));
  timer_ = clock.Schedule(After(clock.now(), wait), [this, tries] { SendSyn(tries + 1); });
}

void Tcp::EmitData(std::string bytes) {
  const std::optional<size_t> urgent = std::exchange(unsent_urgent_, std::nullopt);
  if (urgent && *urgent >= bytes.size()) unsent_urgent_ = *urgent - bytes.size();
  if (!network_.Send(
          {Packet::Kind::kData, host_, peer_host_, local_, peer_, std::move(bytes), 0, urgent}))
    StartOutageTimers();
}

void Tcp::SendQueuedBytes() {
  if (const size_t count = std::min(unsent_.size(), send_window_)) {
    const auto end = unsent_.begin() + static_cast<ptrdiff_t>(count);
    std::string bytes(count, '\0');
    std::copy(unsent_.begin(), end, bytes.data());
    unsent_.erase(unsent_.begin(), end);
    send_window_ -= count;
    EmitData(std::move(bytes));
  }
  if (unsent_.empty() && std::exchange(owes_fin_, false)) Emit(Packet::Kind::kFin);
}

void Tcp::StartClosing() {
  if (!can_send()) return;
  state_ = state_ == State::kEstablished ? State::kFinWait1 : State::kLastAck;
  owes_fin_ = true;
  SendQueuedBytes();
}

// A closed socket waits only tcp_fin_timeout for its peer's FIN.
void Tcp::StartOrphanTimer() {
  Clock& clock = network_.clock();
  timer_ = clock.Schedule(After(clock.now(), std::chrono::seconds(60)), [this] { Finish(0); });
}

// An update for each small read would only double the number of events.
size_t Tcp::OpenWindow() {
  const size_t buffer = ReceiveBufferBytes();
  const size_t room = buffer - std::min(buffer, unread_.size() + receive_window_);
  if (!Peer() || has_got_fin_ || room < buffer / 4) return 0;
  receive_window_ += room;
  return room;
}

void Tcp::EnterClose() {
  if (state_ == State::kListen) network_.SetListening(*this, false);
  network_.RemoveConnection(*this, peer_);
  network_.clock().Cancel(timer_);
  CancelOutageTimers();
  if (state_ != State::kClose) ReleaseAutomaticPort();
  state_ = State::kClose;
  unsent_.clear();
  unsent_urgent_.reset();
  owes_fin_ = false;
}

void Tcp::Finish(int error) {
  if (error != 0) error_ = error;
  EnterClose();
  reads_are_shut_ = writes_are_shut_ = true;
  Notify(kAllEvents);
  if (error != 0) Signal(SignalReason::kError);
  if (is_orphan_) network_.Destroy(*this);
}

void Tcp::OnSyn(const Packet& packet) {
  if (unaccepted_.size() > backlog_) return;
  Tcp& made = network_.Make<Tcp>(host_, is_ipv6_);
  made.is_passive_ = true;
  made.options_ = options_;
  made.local_ = packet.destination;
  made.program_chose_address_ = program_chose_address_;
  made.peer_ = packet.source;
  made.peer_host_ = packet.from;
  made.state_ = State::kEstablished;
  made.socket_state_ = SocketState::kConnected;
  made.send_window_ = packet.window;
  made.last_heard_ = last_heard_;
  network_.SharePort(made);
  network_.AddConnection(made, made.peer_);
  made.Emit(Packet::Kind::kSynAck, "", made.OpenWindow());
  unaccepted_.push_back(&made);
  Notify(POLLIN | POLLRDNORM);
  Signal(SignalReason::kInput);
}

void Tcp::OnData(const Packet& packet) {
  if (packet.urgent && unread_.Announce(*packet.urgent, Flag(SOL_SOCKET, SO_OOBINLINE)))
    Signal(SignalReason::kUrgent);
  if (unread_.FindUrgentByte(packet.bytes)) Signal(SignalReason::kInput);
  if (reads_are_shut_ && (state_ == State::kFinWait1 || state_ == State::kFinWait2)) {
    Emit(Packet::Kind::kReset);
    return OnReset();
  }
  receive_window_ -= std::min(receive_window_, packet.bytes.size());
  unread_.Append(packet.bytes);
  Notify(POLLIN | POLLRDNORM | POLLPRI);
  if (!packet.bytes.empty() && unread_.size() >= LowWaterMark()) Signal(SignalReason::kInput);
}

void Tcp::OnFin() {
  Emit(Packet::Kind::kFinAck);
  reads_are_shut_ = has_got_fin_ = true;
  // Linux signals the change of state, and then the segment.
  Signal(writes_are_shut_ ? SignalReason::kHangUp : SignalReason::kInput);
  Signal(SignalReason::kInput);
  if (state_ == State::kFinWait2) {
    network_.HoldPortAfterClose(*this);
    return Finish(0);
  }
  if (state_ == State::kEstablished) state_ = State::kCloseWait;
  if (state_ == State::kFinWait1) state_ = State::kClosing;
  Notify(kAllEvents);
}

void Tcp::OnFinAck() {
  if (state_ == State::kClosing) network_.HoldPortAfterClose(*this);
  if (state_ == State::kClosing || state_ == State::kLastAck) return Finish(0);
  if (state_ != State::kFinWait1) return;
  state_ = State::kFinWait2;
  if (is_orphan_) StartOrphanTimer();
  Notify(kAllEvents);
}

void Tcp::OnReset() {
  if (state_ == State::kSynSent) return Finish(ECONNREFUSED);
  Finish(state_ == State::kCloseWait ? EPIPE : ECONNRESET);
}

void Tcp::OnPacket(const Packet& packet) {
  last_heard_ = network_.clock().now();
  if (state_ == State::kListen) return OnSyn(packet);
  if (packet.kind == Packet::Kind::kReset) return OnReset();
  if (state_ == State::kSynSent) {
    // A SYN comes here if two sockets connect to each other, or one to itself.
    if (packet.kind == Packet::Kind::kSyn) Emit(Packet::Kind::kSynAck, "", receive_window_);
    // The peer has an old connection between the same ports.
    if (packet.kind == Packet::Kind::kKeepAlive) Emit(Packet::Kind::kReset);
    if (packet.kind != Packet::Kind::kSynAck) return;
    network_.clock().Cancel(timer_);
    state_ = State::kEstablished;
    peer_host_ = packet.from;
    send_window_ = packet.window;
    if (is_orphan_) return Close();
    Notify(kAllEvents);
    return Signal(SignalReason::kOutput);
  }
  switch (packet.kind) {
    // As Linux's challenge ACK does, this draws a reset from a peer that has rebooted.
    case Packet::Kind::kSyn: return Emit(Packet::Kind::kKeepAlive);
    case Packet::Kind::kData: return OnData(packet);
    case Packet::Kind::kFin: return OnFin();
    case Packet::Kind::kFinAck: return OnFinAck();
    case Packet::Kind::kWindowUpdate:
      send_window_ += packet.window;
      SendQueuedBytes();
      if (!IsWritable() || !std::exchange(writer_waits_, false)) return;
      Notify(POLLOUT | POLLWRNORM);
      if (!writes_are_shut_) Signal(SignalReason::kOutput);
      return;
    default: return;
  }
}

}  // namespace simverbs::linux_model
