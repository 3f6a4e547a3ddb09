// A GoogleMock Connection. By default a call that returns only a status succeeds, and one that must
// make something fails. The test owns it, and plays the peer with Deliver:
//
//   connection.Deliver({.type = CmEventType::kDisconnected});
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "simverbs/connection.h"

namespace simverbs::testing {

class MockConnection : public Connection {
 public:
  MOCK_METHOD(Device*, device, (), (override));
  MOCK_METHOD(uint8_t, port, (), (const, override));
  MOCK_METHOD(SocketAddress, local_address, (), (const, override));
  MOCK_METHOD(SocketAddress, peer_address, (), (const, override));
  MOCK_METHOD(absl::Status, SetTypeOfService, (uint8_t tos), (override));
  MOCK_METHOD(absl::Status, SetAckTimeout, (uint8_t exponent), (override));
  MOCK_METHOD(absl::Status, ResolveRoute, (Duration timeout), (override));
  MOCK_METHOD(absl::StatusOr<std::unique_ptr<QueuePair>>, CreateQueuePair,
              (ProtectionDomain & pd, const QpOptions& options), (override));
  MOCK_METHOD(absl::StatusOr<QpAttributes>, StepTo, (QpState state), (override));
  MOCK_METHOD(absl::Status, Establish, (), (override));
  MOCK_METHOD(absl::Status, Connect, (const ConnectParams& params), (override));
  MOCK_METHOD(absl::Status, Accept, (const ConnectParams& params), (override));
  MOCK_METHOD(absl::Status, Reject, (std::string_view private_data), (override));
  MOCK_METHOD(absl::Status, Disconnect, (), (override));
  MOCK_METHOD(absl::Status, JoinMulticast, (const SocketAddress& group), (override));
  MOCK_METHOD(absl::Status, LeaveMulticast, (const SocketAddress& group), (override));
};

}  // namespace simverbs::testing
