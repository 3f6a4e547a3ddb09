#include "tcp.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace simverbs::linux_model {

// Unless the program has set its size, Linux lets it grow to about this.
size_t Tcp::SendBufferBytes() const {
  constexpr size_t kGrownBytes = 2'626'560;
  return options_.IsSet(SOL_SOCKET, SO_SNDBUF) ? options_.Number(SOL_SOCKET, SO_SNDBUF)
                                               : kGrownBytes;
}

size_t Tcp::ReceiveBufferBytes() const { return options_.Number(SOL_SOCKET, SO_RCVBUF); }

// A third of the buffer must be free.
bool Tcp::IsWritable() const { return unsent_.size() + unsent_.size() / 2 <= SendBufferBytes(); }

size_t Tcp::LowWaterMark() const {
  return std::min<size_t>(options_.Number(SOL_SOCKET, SO_RCVLOWAT), ReceiveBufferBytes() / 2);
}

Events Tcp::Poll() const {
  if (state_ == State::kListen) return unaccepted_.empty() ? 0 : POLLIN | POLLRDNORM;
  Events events = error_ != 0 ? POLLERR : 0;
  if ((reads_are_shut_ && writes_are_shut_) || state_ == State::kClose) events |= POLLHUP;
  if (reads_are_shut_) events |= POLLIN | POLLRDNORM | POLLRDHUP;
  if (state_ == State::kSynSent) return events;
  if (unread_.size() >= std::max(LowWaterMark(), awaited_by_peek_)) events |= POLLIN | POLLRDNORM;
  if (writes_are_shut_ || IsWritable()) events |= POLLOUT | POLLWRNORM;
  return events;
}

Result Tcp::Listen(int backlog) {
  constexpr uint32_t kLongestBacklog = 4096;
  if (socket_state_ != SocketState::kUnconnected ||
      (state_ != State::kClose && state_ != State::kListen))
    return -EINVAL;
  backlog_ = std::min(static_cast<uint32_t>(backlog), kLongestBacklog);
  if (state_ == State::kListen) return 0;
  if (has_port_ ? !network_.IsPortFreeFor(*this) : !EnsurePort()) return -EADDRINUSE;
  state_ = State::kListen;
  error_ = 0;
  network_.SetListening(*this, true);
  Notify(0);
  return 0;
}

Tcp* Tcp::Accept(Result& error) {
  error = state_ == State::kListen ? -EAGAIN : -EINVAL;
  if (unaccepted_.empty()) return nullptr;
  Tcp* oldest = unaccepted_.front();
  unaccepted_.pop_front();
  Notify(0);
  return oldest;
}

Result Tcp::StartConnecting(Endpoint peer) {
  const Hosts& hosts = network_.hosts();
  if (const Result error = Resolve(peer)) return error;
  if (IsMulticast(peer.ip) || hosts.IsBroadcast(peer.ip)) return -ENETUNREACH;
  const std::optional<HostId> host = hosts.Route(host_, peer.ip);
  if (!host) return -EHOSTUNREACH;
  if (IsWildcard(local_.ip)) local_.ip = hosts.SourceFor(host_, peer.ip);
  if (!EnsurePort() || !network_.AddConnection(*this, peer)) return -EADDRNOTAVAIL;
  peer_ = peer;
  peer_host_ = *host;
  state_ = State::kSynSent;
  socket_state_ = SocketState::kConnecting;
  error_ = 0;
  has_got_fin_ = false;
  receive_window_ = ReceiveBufferBytes();
  SendSyn(0);
  Notify(0);
  return -EINPROGRESS;
}

Result Tcp::Connect(std::optional<Endpoint> peer) {
  if (!peer) {
    Disconnect();
    return 0;
  }
  switch (socket_state_) {
    case SocketState::kUnconnected:
      return state_ == State::kClose ? StartConnecting(*peer) : -EISCONN;
    case SocketState::kConnected: return -EISCONN;
    case SocketState::kDisconnecting: return -EINVAL;
    case SocketState::kConnecting: break;
  }
  if (state_ == State::kSynSent) return -EALREADY;
  if (state_ != State::kClose) {
    socket_state_ = SocketState::kConnected;
    return 0;
  }
  const Result error = TakeError();
  Disconnect();
  return error != 0 ? error : -ECONNABORTED;
}

// Makes it a new socket again, but for the name that the program gave it.
void Tcp::Disconnect() {
  const bool needs_reset =
      can_send() || state_ == State::kFinWait1 || state_ == State::kFinWait2 || owes_fin_;
  if (needs_reset) Emit(Packet::Kind::kReset);
  if (needs_reset || state_ == State::kSynSent) error_ = ECONNRESET;
  for (Tcp* connection : std::exchange(unaccepted_, {})) {
    connection->Disconnect();
    network_.Destroy(*connection);
  }
  EnterClose();
  ReleaseAutomaticAddress();
  socket_state_ = SocketState::kUnconnected;
  unread_.clear();
  reads_are_shut_ = writes_are_shut_ = has_got_fin_ = false;
  Notify(kAllEvents);
}

Result Tcp::Shutdown(int how) {
  if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR) return -EINVAL;
  if (socket_state_ == SocketState::kConnecting)
    socket_state_ = state_ == State::kClose ? SocketState::kDisconnecting : SocketState::kConnected;
  if (state_ == State::kListen && how == SHUT_WR) return 0;
  if (state_ == State::kListen || state_ == State::kSynSent) {
    Disconnect();
    return 0;
  }
  const Result result = state_ == State::kClose ? -ENOTCONN : 0;
  reads_are_shut_ |= how != SHUT_WR;
  writes_are_shut_ |= how != SHUT_RD;
  if (how != SHUT_RD) StartClosing();
  Notify(kAllEvents);
  return result;
}

Result Tcp::Send(std::string_view bytes, std::optional<Endpoint> /*to*/, int flags) {
  if ((flags & MSG_FASTOPEN) != 0) return -EOPNOTSUPP;
  if (error_ != 0) return TakeError();
  if (state_ == State::kSynSent) return -EAGAIN;
  if (!can_send() || writes_are_shut_) return -EPIPE;
  const size_t room = SendBufferBytes() - std::min(unsent_.size(), SendBufferBytes());
  const std::string_view taken = bytes.substr(0, room);
  unsent_.insert(unsent_.end(), taken.begin(), taken.end());
  SendQueuedBytes();
  writer_waits_ |= !IsWritable() || taken.size() < bytes.size();
  Notify(0);
  return taken.empty() && !bytes.empty() ? -EAGAIN : std::ssize(taken);
}

Result Tcp::Receive(size_t room, int flags, Message& message) {
  if ((flags & MSG_ERRQUEUE) != 0) return -EAGAIN;
  if (state_ == State::kListen) return -ENOTCONN;
  if ((flags & MSG_OOB) != 0) return -EINVAL;
  if (std::exchange(awaited_by_peek_, 0) != 0) Notify(POLLIN | POLLRDNORM);
  if (unread_.empty()) {
    if (has_got_fin_) return 0;
    if (error_ != 0) return TakeError();
    if (reads_are_shut_) return 0;
    return state_ == State::kClose ? -ENOTCONN : -EAGAIN;
  }
  const bool peeks_at_all = (flags & (MSG_PEEK | MSG_WAITALL)) == (MSG_PEEK | MSG_WAITALL);
  const size_t enough = std::min(room, peeks_at_all ? ReceiveBufferBytes() / 2 : LowWaterMark());
  if (unread_.size() < enough && (flags & MSG_DONTWAIT) == 0 && !reads_are_shut_ && error_ == 0) {
    if (peeks_at_all) awaited_by_peek_ = enough;
    Notify(0);
    return -EINPROGRESS;
  }
  const auto count = static_cast<Result>(std::min(room, unread_.size()));
  if ((flags & MSG_TRUNC) == 0) {
    message.bytes.resize(count);
    std::copy(unread_.begin(), unread_.begin() + count, message.bytes.data());
  }
  if ((flags & MSG_PEEK) != 0) return count;
  unread_.erase(unread_.begin(), unread_.begin() + count);
  if (const size_t more = OpenWindow()) Emit(Packet::Kind::kWindowUpdate, "", more);
  Notify(0);
  return count;
}

Result Tcp::UnreadBytes() const { return is_listening() ? -EINVAL : std::ssize(unread_); }
Result Tcp::UnsentBytes() const { return is_listening() ? -EINVAL : std::ssize(unsent_); }

size_t Tcp::CertainSendRoom() const {
  const bool is_remote = host_ != peer_host_ && host_ != kEveryHost && peer_host_ != kEveryHost;
  return is_fully_open() && is_remote && unsent_.empty() ? std::min(send_window_, SendBufferBytes())
                                                         : 0;
}

size_t Tcp::Preview(std::span<char> out) const {
  if (!is_fully_open() || unread_.size() > out.size() || unread_.size() < LowWaterMark()) return 0;
  std::copy(unread_.begin(), unread_.end(), out.begin());
  return unread_.size();
}

std::optional<Endpoint> Tcp::Peer() const {
  if (state_ == State::kClose || state_ == State::kSynSent || state_ == State::kListen)
    return std::nullopt;
  return peer_;
}

void Tcp::Close() {
  // A reset tells the peer that some of its bytes were never read.
  if (!Peer() || !unread_.empty() || options_.resets_on_close()) {
    Disconnect();
    return network_.Destroy(*this);
  }
  is_orphan_ = reads_are_shut_ = writes_are_shut_ = true;
  if (state_ == State::kFinWait2) StartOrphanTimer();
  StartClosing();
}

Result Tcp::SetOption(int level, int name, std::string_view value) {
  const Events before = Poll();
  const Result result = Socket::SetOption(level, name, value);
  writer_waits_ |= !IsWritable();
  Notify(Poll() & ~before);
  return result;
}

Result Tcp::GetOption(int level, int name, std::string& value) {
  constexpr int kSegmentBytes = 32768;
  if (level == IPPROTO_TCP && name == TCP_INFO) {
    tcp_info info{};
    info.tcpi_state = static_cast<uint8_t>(state_);
    info.tcpi_snd_mss = info.tcpi_rcv_mss = kSegmentBytes;
    info.tcpi_unacked = static_cast<uint32_t>(unaccepted_.size());
    info.tcpi_sacked = static_cast<uint32_t>(is_listening() ? backlog_ : 0);
    value = BytesOf(info);
  } else if (level == IPPROTO_TCP && name == TCP_MAXSEG && Peer()) {
    value = BytesOf(kSegmentBytes);
  } else if (level == SOL_SOCKET && name == SO_SNDBUF && Peer()) {
    value = BytesOf(static_cast<int>(SendBufferBytes()));
  } else {
    return Socket::GetOption(level, name, value);
  }
  return 0;
}

}  // namespace simverbs::linux_model
