// Asynchronous and connection events. Plain values; enumerators have rdma-core's numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "simverbs/address.h"

namespace simverbs {

enum class AsyncEvent : uint32_t {
  kCqError = 0,
  kQpFatal = 1,
  kQpRequestError = 2,
  kQpAccessError = 3,
  kCommunicationEstablished = 4,
  kSendQueueDrained = 5,
  kPathMigrated = 6,
  kPathMigrationError = 7,
  kDeviceFatal = 8,
  kPortActive = 9,
  kPortError = 10,
  kLidChange = 11,
  kPkeyChange = 12,
  kSubnetManagerChange = 13,
  kSrqError = 14,
  kSrqLimitReached = 15,
  kLastWqeReached = 16,
  kClientReregister = 17,
  kGidChange = 18,
};

enum class CmEventType : uint32_t {
  kAddressResolved = 0,
  kAddressError = 1,
  kRouteResolved = 2,
  kRouteError = 3,
  kConnectRequest = 4,
  kConnectResponse = 5,  // In place of kEstablished, where the caller moves the queue pair.
  kConnectError = 6,
  kUnreachable = 7,
  kRejected = 8,
  kEstablished = 9,
  kDisconnected = 10,
  kDeviceRemoval = 11,
  kMulticastJoin = 12,
  kMulticastError = 13,
  kAddressChange = 14,
  kTimewaitExit = 15,
};

// The status of kRejected on InfiniBand and RoCE. On iWARP it is a negative errno.
inline constexpr int kRejectNoListener = 8;
inline constexpr int kRejectByPeer = 28;

// The most private data that each step carries. Receivers see it padded with zeros.
inline constexpr size_t kMaxConnectData = 56;
inline constexpr size_t kMaxAcceptData = 196;
inline constexpr size_t kMaxRejectData = 148;
// In the UDP port space: a connect, and an accept or a reject.
inline constexpr size_t kMaxLookupData = 180;
inline constexpr size_t kMaxLookupAnswerData = 136;

struct ConnectParams {
  std::string private_data{};
  uint8_t responder_reads = 1;  // READs and atomics that the peer may have in flight here.
  uint8_t reads = 1;            // Those that this end may have in flight there.
  uint8_t retries = 6;          // The connecting side's value serves both ends.
  uint8_t rnr_retries = 7;      // For the peer's sends to this end.
  uint32_t qp_num = 0;          // Only for a queue pair that the caller moves itself.
};

// What it takes to send datagrams to a peer's queue pair, or to a multicast group.
struct DatagramTarget {
  Path path{};
  uint32_t qp_num = 0;
  uint32_t qkey = 0;
};

struct CmEvent {
  CmEventType type = CmEventType::kEstablished;
  int status = 0;        // A reject reason, or a negative errno.
  ConnectParams peer{};  // What the peer sent, with the two read depths as they apply here.
  // With kMulticastJoin, and with kEstablished in the UDP port space.
  std::optional<DatagramTarget> datagram{};
};

// rdma-core's names without their prefix: "QP_ACCESS_ERR", "DISCONNECTED".
std::string_view Name(AsyncEvent event);
std::string_view Name(CmEventType type);

}  // namespace simverbs
