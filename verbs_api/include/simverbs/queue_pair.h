// Queue pairs, shared receive queues and address handles. The caller owns each, and uses them on
// the backend's thread. A queue pair is destroyed before everything that it was made from and
// before the memory that its requests name.
#pragma once

#include <cstdint>
#include <span>

#include "simverbs/attributes.h"
#include "simverbs/completion_queue.h"
#include "simverbs/errors.h"
#include "simverbs/work_queue.h"

namespace simverbs {

// Receives for any number of queue pairs. Its events are kSrqLimitReached and kSrqError.
class SharedReceiveQueue : public EventSource<AsyncEvent> {
 public:
  // As WorkQueue::PostReceive.
  virtual PostResult PostReceive(std::span<const ReceiveRequest> requests) = 0;

  // Asks for one kSrqLimitReached, when a message leaves fewer than `limit` receives.
  virtual absl::Status ArmLimit(uint32_t limit) = 0;
  // The armed limit; 0 once it has fired.
  virtual absl::StatusOr<uint32_t> QueryLimit() = 0;
};

// Where UD sends go. It must outlive the sends that name it.
class AddressHandle {
 public:
  virtual ~AddressHandle() = default;
  virtual AddressRef ref() const = 0;
};

struct QpOptions {
  QpType type = QpType::kReliable;
  CompletionQueue* send_cq = nullptr;
  CompletionQueue* receive_cq = nullptr;  // Null is the same as send_cq.
  SharedReceiveQueue* srq = nullptr;
  QpCapacity capacity{};
};

// Its events are errors that no completion tells of, and kLastWqeReached.
class QueuePair : public WorkQueue, public EventSource<AsyncEvent> {
 public:
  virtual uint32_t number() const = 0;
  // At least what was asked for.
  virtual QpCapacity capacity() const = 0;
  virtual bool has_srq() const = 0;
  // Whether the bytes of an incoming message of this kind land in order, so that its last byte
  // shows that all have come.
  virtual bool PlacesInOrder(Opcode /*opcode*/) const { return false; }

  // EINVAL, with nothing changed, for a step that is not allowed or has the wrong attributes.
  virtual absl::Status Modify(const QpAttributes& change) = 0;
  virtual absl::StatusOr<QpAttributes> Query() = 0;

  // Has a UD queue pair receive a multicast group's datagrams, or no longer. The LID matters only
  // on InfiniBand. Destroying the queue pair detaches it.
  virtual absl::Status AttachMulticast(const Gid& group, uint16_t lid);
  virtual absl::Status DetachMulticast(const Gid& group, uint16_t lid);

  // Asks for the waker to be called whenever a request completes or a peer's WRITE lands, with no
  // CQ armed, so that the caller need not spin. False where the device cannot tell, as no real one
  // can.
  virtual bool WakeOnActivity() { return false; }
};

// Moves `qp` to error and posts a marker with the id `marker` on each of its queues, which need
// a free slot. Returns how many: when that many markers have completed, so has every request.
// With a shared receive queue there is one marker, and kLastWqeReached ends the receives.
absl::StatusOr<int> Drain(QueuePair& qp, uint64_t marker);

// What two ends exchange out of band to connect RC queue pairs without the connection manager.
struct QpEndpoint {
  Gid gid{};
  uint16_t lid = 0;  // 0 on RoCE.
  uint32_t qp_num = 0;
  uint32_t psn = 0;
};

struct RcSettings {
  uint8_t port = 1;
  uint8_t gid_index = 0;
  uint32_t mtu_bytes = 1024;
  Access access = kRemoteAccess;
  uint8_t reads = 4;
  uint8_t ack_timeout = 14;
  uint8_t retries = 6;
  uint8_t rnr_retries = 7;
  uint8_t min_rnr_timer = 12;
  uint8_t traffic_class = 0;
  uint32_t flow_label = 0;
};

// The change that takes an RC queue pair into `state`: INIT, RTR or RTS.
QpAttributes RcStep(QpState state, const QpEndpoint& local, const QpEndpoint& remote,
                    const RcSettings& settings);

// Takes an RC queue pair from RESET to RTS.
absl::Status ConnectByHand(QueuePair& qp, const QpEndpoint& local, const QpEndpoint& remote,
                           const RcSettings& settings);

// The same for a UC queue pair, which ignores the settings for reads, timers and retries.
absl::Status ConnectUnreliable(QueuePair& qp, const QpEndpoint& local, const QpEndpoint& remote,
                               const RcSettings& settings);

// Takes a UD queue pair from RESET to RTS.
absl::Status ActivateDatagram(QueuePair& qp, uint8_t port, uint32_t qkey);

}  // namespace simverbs
