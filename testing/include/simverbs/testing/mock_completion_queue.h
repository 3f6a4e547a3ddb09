// A CompletionQueue whose completions the test supplies. Arm is a GoogleMock method, which by
// default acts as a device does. The test owns it.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <span>

#include "simverbs/completion_queue.h"

namespace simverbs::testing {

class MockCompletionQueue : public CompletionQueue {
 public:
  MockCompletionQueue() {
    ON_CALL(*this, Arm).WillByDefault([this](Notify notify) {
      armed_ = notify;
      return absl::OkStatus();
    });
  }

  // Queues a completion, and notifies if the queue is armed for it.
  void Complete(const Completion& completion, bool solicited = false) {
    queued_.push_back(completion);
    if (!armed_ || (armed_ == Notify::kSolicited && completion.ok() && !solicited)) return;
    armed_.reset();
    DeliverNotification();
  }
  // The completions that have not been polled.
  size_t unread() const { return queued_.size(); }
  bool armed() const { return armed_.has_value(); }

  MOCK_METHOD(absl::Status, Arm, (Notify notify), (override));

  uint32_t entries() const override { return UINT32_MAX; }
  size_t Poll(std::span<Completion> out) override {
    size_t count = 0;
    for (; count < out.size() && !queued_.empty(); ++count) {
      out[count] = queued_.front();
      queued_.pop_front();
    }
    return count;
  }

 private:
  std::deque<Completion> queued_;
  std::optional<Notify> armed_;
};

}  // namespace simverbs::testing
