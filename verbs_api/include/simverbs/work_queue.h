// The two calls of the data path, and all that a protocol's state machine needs of a queue pair.
// Tests mock it with simverbs::testing::MockWorkQueue. Use on the backend's thread.
#pragma once

#include <span>

#include "simverbs/work.h"

namespace simverbs {

class WorkQueue {
 public:
  virtual ~WorkQueue() = default;

  // Both take requests in order up to the first that is refused: ENOMEM when the queue is full,
  // EINVAL when the request or the queue pair's state is wrong. Keys and bounds are checked later,
  // and fail in the completion. Neither blocks or allocates.
  virtual PostResult PostSend(std::span<const SendRequest> requests) = 0;
  virtual PostResult PostReceive(std::span<const ReceiveRequest> requests) = 0;
};

// The same for one request.
inline PostResult Post(WorkQueue& queue, const SendRequest& request) {
  return queue.PostSend({&request, 1});
}
inline PostResult Post(WorkQueue& queue, const ReceiveRequest& request) {
  return queue.PostReceive({&request, 1});
}

}  // namespace simverbs
