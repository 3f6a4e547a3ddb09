// The connection manager. The caller owns connections and listeners, and uses them on the
// backend's thread. A connection outlives its queue pair; destroying it tells the peer.
//
//   active                                     passive
//   Backend::Resolve -> kAddressResolved       Backend::Listen
//   ResolveRoute     -> kRouteResolved
//   CreateQueuePair, Connect  ---------------> Listener::TakeRequest
//   kEstablished     <------------------------ CreateQueuePair, Accept -> kEstablished
//   Disconnect       ------------------------> kDisconnected
//   kDisconnected    <------------------------ Disconnect
//
// The first receive can complete before the passive side's kEstablished. A call out of this
// order gives EINVAL.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "simverbs/device.h"
#include "simverbs/time.h"

namespace simverbs {

class Connection : public EventSource<CmEvent> {
 public:
  // Null until the address is resolved.
  virtual Device* device() = 0;
  virtual uint8_t port() const = 0;
  virtual SocketAddress local_address() const = 0;
  virtual SocketAddress peer_address() const = 0;

  // The IP type of service; call before ResolveRoute.
  virtual absl::Status SetTypeOfService(uint8_t tos) = 0;
  // As QpAttributes::ack_timeout; call before Connect or Accept.
  virtual absl::Status SetAckTimeout(uint8_t exponent) = 0;

  // Ends in kRouteResolved or kRouteError.
  virtual absl::Status ResolveRoute(Duration timeout) = 0;

  // An RC queue pair in INIT, which the connection moves through its states. In the UDP port space
  // it is a UD queue pair, in RTS.
  virtual absl::StatusOr<std::unique_ptr<QueuePair>> CreateQueuePair(ProtectionDomain& pd,
                                                                     const QpOptions& options) = 0;

  // For a queue pair that the caller moves itself: the change that takes it into INIT, RTR or
  // RTS. The active side does the last two on kConnectResponse, and then calls Establish.
  virtual absl::StatusOr<QpAttributes> StepTo(QpState state) = 0;
  virtual absl::Status Establish() = 0;

  // Neither blocks. Each ends in kEstablished, kRejected, kUnreachable or kConnectError, or never:
  // set a deadline.
  virtual absl::Status Connect(const ConnectParams& params) = 0;
  virtual absl::Status Accept(const ConnectParams& params) = 0;
  virtual absl::Status Reject(std::string_view private_data) = 0;

  // Flushes the queue pair and tells the peer. kDisconnected comes when the peer has disconnected
  // too, or after about 100 s. That event alone flushes nothing.
  virtual absl::Status Disconnect() = 0;

  // In the UDP port space, once the address is resolved. A join ends in kMulticastJoin, by when the
  // queue pair from CreateQueuePair is attached to the group, or in kMulticastError.
  virtual absl::Status JoinMulticast(const SocketAddress& group);
  virtual absl::Status LeaveMulticast(const SocketAddress& group);
};

struct ConnectRequest {
  std::unique_ptr<Connection> connection{};  // Destroying it unanswered rejects the peer.
  ConnectParams peer{};
};

// Its waker is called for each request. Its one event of note is kDeviceRemoval.
class Listener : public EventSource<CmEvent> {
 public:
  // With the chosen port, where 0 was asked for.
  virtual SocketAddress address() const = 0;
  // The oldest request. Never blocks.
  virtual std::optional<ConnectRequest> TakeRequest() = 0;
};

}  // namespace simverbs
