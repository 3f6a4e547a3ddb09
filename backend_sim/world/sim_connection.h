// The interface's connections and listeners. Each owns its CM id in the core.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string_view>

#include "simverbs/connection.h"
#include "simverbs/core/core.h"

namespace simverbs::sim {

class SimBackend;

class SimConnection final : public Connection {
 public:
  SimConnection(SimBackend& backend, CmIdHandle id);
  ~SimConnection() override;

  CmIdHandle id() const { return id_; }

  Device* device() override;
  uint8_t port() const override { return 1; }
  SocketAddress local_address() const override { return view_.local; }
  SocketAddress peer_address() const override { return view_.peer; }

  absl::Status SetTypeOfService(uint8_t tos) override;
  absl::Status SetAckTimeout(uint8_t exponent) override;
  absl::Status ResolveRoute(Duration timeout) override;
  absl::StatusOr<std::unique_ptr<QueuePair>> CreateQueuePair(ProtectionDomain& pd,
                                                             const QpOptions& options) override;
  absl::StatusOr<QpAttributes> StepTo(QpState state) override;
  absl::Status Establish() override;
  absl::Status Connect(const ConnectParams& params) override;
  absl::Status Accept(const ConnectParams& params) override;
  absl::Status Reject(std::string_view private_data) override;
  absl::Status Disconnect() override;
  absl::Status JoinMulticast(const SocketAddress& group) override;
  absl::Status LeaveMulticast(const SocketAddress& group) override;

 private:
  SimBackend& backend_;
  Core& core_;
  const CmIdHandle id_;
  const CmIdView& view_;
};

class SimListener final : public Listener {
 public:
  SimListener(SimBackend& backend, CmIdHandle id);
  ~SimListener() override;

  // Takes the new id into a connection, which waits for TakeRequest.
  void AddRequest(CmIdHandle id, const ConnectParams& peer);

  SocketAddress address() const override;
  std::optional<ConnectRequest> TakeRequest() override;

 private:
  SimBackend& backend_;
  const CmIdHandle id_;
  std::list<ConnectRequest> requests_;
};

}  // namespace simverbs::sim
