// A GoogleMock WorkQueue. It reports each request of a post on its own, so that expectations do
// not depend on how requests are chained. The test owns it.
#pragma once

#include <gmock/gmock.h>

#include "simverbs/work_queue.h"

namespace simverbs::testing {

class MockWorkQueue : public WorkQueue {
 public:
  // Each returns the errno that refuses the request, or by default 0. The request's spans are good
  // only during the call.
  MOCK_METHOD(int, Send, (const SendRequest& request));
  MOCK_METHOD(int, Receive, (const ReceiveRequest& request));

  PostResult PostSend(std::span<const SendRequest> requests) final {
    return Each(requests, &MockWorkQueue::Send);
  }
  PostResult PostReceive(std::span<const ReceiveRequest> requests) final {
    return Each(requests, &MockWorkQueue::Receive);
  }

 private:
  template <typename Request>
  PostResult Each(std::span<const Request> requests, int (MockWorkQueue::*take)(const Request&)) {
    for (size_t i = 0; i < requests.size(); ++i) {
      if (const int error = (this->*take)(requests[i])) return {i, error};
    }
    return {requests.size(), 0};
  }
};

}  // namespace simverbs::testing
