// A completion queue. The caller owns it, destroys it after its queue pairs, and uses it on the
// backend's thread. Its one event is kCqError: it overran, and is of no further use.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "simverbs/event_source.h"
#include "simverbs/events.h"
#include "simverbs/work.h"

namespace simverbs {

struct CqOptions {
  uint32_t entries = 64;
  bool channel = true;  // Without a completion channel the queue can be polled but not armed.
};

enum class Notify { kAny, kSolicited };  // A failed completion counts as solicited.

class CompletionQueue : public EventSource<AsyncEvent> {
 public:
  // At least what was asked for.
  virtual uint32_t entries() const = 0;

  // Moves the oldest completions into `out` and returns how many. Never blocks or allocates.
  virtual size_t Poll(std::span<Completion> out) = 0;

  // Asks for one notification, on the next completion to arrive. Those already queued give none,
  // so poll once more before waiting. EINVAL without a channel.
  virtual absl::Status Arm(Notify notify) = 0;

  // Whether a notification has come since the last call. One also ends Backend::Wait and calls
  // the waker.
  bool TakeNotification() { return std::exchange(notified_, false); }

  // For backends.
  void DeliverNotification() {
    notified_ = true;
    WakeOwner();
  }

 private:
  bool notified_ = false;
};

}  // namespace simverbs
