// Takes one end of an RC connection from an address, or from a request, to a queue pair in RTS:
// resolve, protection domain, CQ, queue pair, and connect or accept. It owns all of those. The
// caller owns it, keeps it for as long as the connection, and uses it on the backend's thread.
//
//   Connector client(backend, address, {.prepare = PostFirstReceive});
//   Run(backend, client);  // Or call Poll from a task of your own, until it is done.
//   if (!client.status().ok()) ...
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "simverbs/backend.h"
#include "simverbs/task.h"

namespace simverbs {

class Connector;

struct ConnectorOptions {
  Duration timeout = std::chrono::seconds(5);  // For each step.
  std::optional<SocketAddress> source{};
  std::optional<uint8_t> tos{};
  std::optional<uint8_t> ack_timeout{};  // As QpAttributes::ack_timeout. iWARP has none.
  // The CQ has room for both queues. A device that refuses `inline_bytes` is asked for none.
  QpCapacity capacity{};
  ConnectParams params{};
  bool move_qp_by_hand = false;  // With Connection::StepTo, as programs do that tune each step.
  // The passive end is done as soon as it has accepted, and leaves kEstablished to the caller.
  bool done_at_accept = false;
  Waker* waker = nullptr;  // For the connection, the CQ and the queue pair.

  // Each of these may be empty. An error from one ends the attempt with that status.
  // Before anything is made on the device.
  std::function<absl::Status(Device& device)> check_device{};
  // Before the connect or the accept. The peer may send at once, so post the first receives here.
  std::function<absl::Status(Connector& connector)> prepare{};
  // On the active end, with what the accept carried.
  std::function<absl::Status(const ConnectParams& peer)> check_peer{};
  // For a log: "ADDR_RESOLVED", "QP to RTR".
  std::function<void(std::string_view step)> on_step{};
};

class Connector final : public Task {
 public:
  enum class Step { kResolveAddress, kResolveRoute, kConnect, kAccept };

  // The active end and the passive one. Nothing happens until the first Poll.
  Connector(Backend& backend, const SocketAddress& peer, ConnectorOptions options = {});
  explicit Connector(ConnectRequest request, ConnectorOptions options = {});
  Connector(const Connector&) = delete;
  Connector& operator=(const Connector&) = delete;
  // Rejects a request that it has not accepted, and tells a connected peer.
  ~Connector() override;

  // Done once it is connected or has failed.
  Progress Poll(Time now) override;
  bool done() const { return done_; }
  // Why it failed. Where no call did, the errno is ETIMEDOUT after the timeout, ECONNREFUSED for a
  // reject, and otherwise EHOSTUNREACH or the event's own.
  const absl::Status& status() const { return status_; }
  // The step that it is at, or failed in.
  Step step() const { return step_; }
  // The event that ended a failed attempt, if one did.
  const std::optional<CmEvent>& failure_event() const { return failure_event_; }
  bool timed_out() const { return timed_out_; }
  // What the peer sent with its request or its accept.
  const ConnectParams& peer() const { return peer_; }

  // The passive end has its connection from the start. The rest are there from `prepare` on.
  Connection& connection() const { return *connection_; }
  ProtectionDomain& pd() const { return *pd_; }
  CompletionQueue& cq() const { return *cq_; }
  QueuePair& qp() const { return *qp_; }

  // A region that lives until the queue pair has gone, as the memory of its requests must.
  absl::StatusOr<Region*> Register(std::span<std::byte> bytes, Access access);
  // For a caller with regions of its own: call this, destroy those, and then the connector.
  void DestroyQueuePair() { qp_.reset(); }
  // As Connection::Disconnect; it also flushes a queue pair that is moved by hand.
  absl::Status Disconnect();

 private:
  absl::Status Begin();
  absl::Status OnEvent(const CmEvent& event);
  absl::Status CreateQueues(Device& device);
  absl::Status Offer();
  absl::Status OnAccepted(const CmEvent& event);
  absl::Status MoveQp(std::initializer_list<QpState> states);
  void Enter(Step step);
  void Log(std::string_view step) const;

  Backend* backend_ = nullptr;  // Null on the passive end.
  SocketAddress address_;
  const ConnectorOptions options_;
  Step step_;
  Time now_{};
  std::optional<Time> deadline_;  // Nothing before the first Poll.
  bool done_ = false;
  bool timed_out_ = false;
  absl::Status status_;
  std::optional<CmEvent> failure_event_;
  ConnectParams peer_;
  // In the order that makes destruction right.
  std::unique_ptr<Connection> connection_;
  std::unique_ptr<ProtectionDomain> pd_;
  std::unique_ptr<CompletionQueue> cq_;
  std::vector<std::unique_ptr<Region>> regions_;
  std::unique_ptr<QueuePair> qp_;
};

}  // namespace simverbs
