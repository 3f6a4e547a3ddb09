#include "deterministic/watched_waits.h"

#include "deterministic/stacks.h"

namespace simverbs::server {
namespace {

using scheduler::Wait;

sim::Call CallOf(const Wait& wait) {
  switch (wait.call) {
    case Wait::Call::kEpollWait: return sim::Call::kEpollWait;
    case Wait::Call::kRead: return sim::Call::kBlockingRead;
    default: return sim::Call::kPoll;
  }
}

}  // namespace

bool WatchedWaits::Interrupts(const Client& client, const channel::ThreadSlot& slot,
                              const Wait& wait) {
  return log_.OnWait(client, CallOf(wait), wait.is_interruptible != 0,
                     [&] { return SiteOf(slot).frames; }) != 0;
}

void WatchedWaits::OnBlock(scheduler::ThreadId thread, const Wait& wait, Time now) {
  // A wait that is woken for nothing blocks again, with the same deadline.
  if (const auto known = timed_.find(thread);
      known != timed_.end() && known->second.deadline == wait.deadline)
    return;
  timed_.erase(thread);
  const bool awaits_something = wait.kind == Wait::Kind::kFutex ||
                                wait.kind == Wait::Kind::kDescriptors ||
                                wait.kind == Wait::Kind::kAnyChange;
  if (awaits_something && wait.deadline - now >= CourseLog::kShortestTimeout)
    timed_[thread] = {now, wait.deadline};
}

void WatchedWaits::OnTurn(scheduler::ThreadId thread, Time now) {
  const auto known = timed_.find(thread);
  if (known == timed_.end()) return;
  // Without a deadline of its own, it may have waited for a timerfd or an alarm.
  if (known->second.deadline == kNever) {
    if (now - known->second.since >= CourseLog::kShortestTimeout)
      log_.OnEndOfLongWait(now - known->second.since);
    timed_.erase(known);
    return;
  }
  if (now < known->second.deadline) return;
  // Its turn comes at the deadline, unless that was of a wait which had ended before.
  if (now - known->second.deadline < scheduler::Scheduler::kLongestWaitForATurn)
    log_.OnEndOfLongWait(known->second.deadline - known->second.since);
  timed_.erase(known);
}

}  // namespace simverbs::server
