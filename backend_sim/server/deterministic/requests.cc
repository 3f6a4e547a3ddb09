#include "deterministic/requests.h"

#include <algorithm>
#include <chrono>
#include <csignal>

namespace simverbs::server {

std::optional<wire::Request> ReadRequest(const wire::ThreadSlot& slot) {
  using Kind = wire::Request::Kind;
  const wire::Request request = slot.request;
  const scheduler::Wait& wait = request.wait;
  // Only a schedule may hold a thread.
  const bool wait_is_valid = wait.kind < scheduler::Wait::Kind::kHeld &&
                             wait.outside <= scheduler::Wait::Outside::kOtherLock;
  const bool counts_are_valid =
      request.count >= 0 && request.requeue_count >= 0 &&
      (request.kind != Kind::kWait || request.count <= int32_t{wire::kMaxFiles});
  const bool signal_is_valid = request.signal >= 0 && request.signal < NSIG &&
                               request.target > -wire::kFirstId && request.target < wire::kFirstId;
  if (request.kind > Kind::kSwitch || !wait_is_valid || !counts_are_valid || !signal_is_valid ||
      scheduler::IsAdapters(request.point) || request.loss.start > request.loss.end)
    return std::nullopt;
  return request;
}

Time ReadTime(const wire::Turns& turns, Time turn_ends) {
  constexpr Duration kLongestCall = std::chrono::seconds(1);
  return std::clamp(turns.now, Time::zero(), After(turn_ends, kLongestCall));
}

}  // namespace simverbs::server
