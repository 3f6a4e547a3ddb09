// A TCP socket: a state, and a queue of bytes in each direction. There is no congestion control.
// The receiver's window alone holds a sender up.
//
//   state         what happens                   next state
//   Close         listen; connect                Listen; SynSent
//   Listen        a SYN arrives                  Listen, and a new socket is Established
//   SynSent       a SYN-ACK arrives              Established
//   Established   shutdown or close; a FIN       FinWait1; CloseWait
//   FinWait1      our FIN is acknowledged; a FIN FinWait2; Closing
//   FinWait2      a FIN arrives                  Close, and the port is held for a minute
//   Closing       our FIN is acknowledged        Close, and the port is held for a minute
//   CloseWait     shutdown or close              LastAck
//   LastAck       our FIN is acknowledged        Close
//   any           a reset arrives                Close, with an error
//
// tcp.cc has the program's calls, tcp_segments.cc what is sent and what arrives, and tcp_outages.cc
// what happens when the peer cannot be reached. The results in the odd cases are those of Linux's
// net/ipv4/tcp.c and af_inet.c.
#pragma once

#include <netinet/tcp.h>

#include <deque>

#include "network.h"
#include "receive_queue.h"

namespace simverbs::linux_model {

class Tcp final : public Socket {
 public:
  Tcp(Network& network, HostId host, bool is_ipv6) : Socket(network, host, true, is_ipv6) {}

  Result Listen(int backlog);
  // The oldest connection that waits; or null with `error` set.
  Tcp* Accept(Result& error);

  Events Poll() const override;
  // The first call gives -EINPROGRESS. Once the socket is writable, another gives the outcome.
  Result Connect(std::optional<Endpoint> peer) override;
  bool ConnectSendsPacket() const override {
    return state_ == State::kClose && socket_state_ == SocketState::kUnconnected;
  }
  Result Shutdown(int how) override;
  Result Send(std::string_view bytes, std::optional<Endpoint> to, int flags) override;
  // Without MSG_DONTWAIT, -EINPROGRESS means that there are bytes, but fewer than a blocking call
  // waits for: SO_RCVLOWAT, or all of `room` for MSG_PEEK with MSG_WAITALL.
  Result Receive(size_t room, int flags, Message& message) override;
  Result UnreadBytes() const override;
  Result UnsentBytes() const override;
  Result IsAtMark() const override { return unread_.mark() == 0U ? 1 : 0; }
  int QueuedInput() const override;
  size_t CertainSendRoom() const override;
  size_t Preview(std::span<char> out) const override;
  std::optional<Endpoint> Peer() const override;
  void Close() override;
  Result SetOption(int level, int name, std::string_view value) override;
  Result GetOption(int level, int name, std::string& value) override;

  // For a socket that no program has. It connects, and closes as soon as it has.
  void ConnectAndClose(const Endpoint& peer);

  // Its peer has lost power, and the kernel either will never find that out, or has said so
  // already.
  bool IsKeptForADeadPeer() const;

  // An accepted socket has one even if the connection has ended meanwhile.
  const Endpoint& last_peer() const { return peer_; }

 private:
  // The values are those of TCP_INFO.
  enum class State : uint8_t {
    kEstablished = TCP_ESTABLISHED,
    kSynSent = TCP_SYN_SENT,
    kFinWait1 = TCP_FIN_WAIT1,
    kFinWait2 = TCP_FIN_WAIT2,
    kClose = TCP_CLOSE,
    kCloseWait = TCP_CLOSE_WAIT,
    kLastAck = TCP_LAST_ACK,
    kListen = TCP_LISTEN,
    kClosing = TCP_CLOSING,
  };

  // What connect has told the program so far, which Linux keeps apart from the state.
  enum class SocketState { kUnconnected, kConnecting, kConnected, kDisconnecting };

  bool is_listening() const override { return state_ == State::kListen; }
  bool is_fully_open() const {
    return state_ == State::kEstablished && error_ == 0 && !reads_are_shut_ && !writes_are_shut_;
  }
  bool may_bind() const override { return state_ == State::kClose && !has_port_; }
  bool can_send() const { return state_ == State::kEstablished || state_ == State::kCloseWait; }
  size_t SendBufferBytes() const;
  size_t ReceiveBufferBytes() const;
  size_t LowWaterMark() const;
  bool IsWritable() const;
  // Whether a read from there would first skip the urgent byte.
  bool SkipsByteAt(size_t offset) const;
  Result ReceiveUrgentByte(size_t room, int flags, Message& message);
  Result ReceiveFromEmptyQueue();
  Result StartConnecting(Endpoint peer);
  void Disconnect();

  void OnPacket(const Packet& packet) override;
  void OnSyn(const Packet& packet);
  void OnData(const Packet& packet);
  void OnFin();
  void OnFinAck();
  void OnReset();
  void Emit(Packet::Kind kind, std::string bytes = "", size_t window = 0);
  void SendSyn(int tries);
  void SendQueuedBytes();
  void EmitData(std::string bytes);
  void StartClosing();
  void StartOrphanTimer();
  // Gives the peer the room that the program's reads have made.
  size_t OpenWindow();
  void EnterClose();
  // Closes the connection because of the peer or a timeout, and wakes its waiters.
  void Finish(int error);

  void OnPathsChanged() override;
  void OnPowerOff(HostId host) override;
  bool HasPath() const;
  bool IsOwn(const Packet& packet) const;
  bool AwaitsAcknowledgement() const;
  void StartOutageTimers();
  void CancelOutageTimers();
  void ScheduleKeepAlive(Time time, int unanswered);
  void GiveUp();

  State state_ = State::kClose;
  SocketState socket_state_ = SocketState::kUnconnected;
  Endpoint peer_;
  HostId peer_host_ = 0;
  bool is_orphan_ = false;  // The program has closed it.
  Clock::EventId timer_{};  // For the next SYN, or the end of an orphan.
  // These two run only after an outage, so that an idle connection has no event for ever.
  std::optional<Clock::EventId> retransmission_timer_;
  std::optional<Clock::EventId> keep_alive_timer_;
  Time last_heard_{};
  bool is_passive_ = false;           // A listener has made it.
  bool has_peer_lost_power_ = false;  // The socket itself must not act on this.

  std::deque<char> unsent_;
  std::optional<size_t> unsent_urgent_;  // The place of the urgent byte in unsent_.
  size_t send_window_ = 0;
  bool owes_fin_ = false;
  bool writer_waits_ = false;
  ReceiveQueue unread_;
  size_t receive_window_ = 0;   // What the peer may still send.
  size_t awaited_by_peek_ = 0;  // The socket is not readable until it has this many bytes.
  bool has_got_fin_ = false;

  size_t backlog_ = 0;
  std::deque<Tcp*> unaccepted_;
};

}  // namespace simverbs::linux_model
