// Waiting for descriptors. The kernel's objects stay real: a call is tried without blocking, and
// tried again once the run's epoll has said that it is worth it.
#pragma once

#include "call.h"
#include "signals.h"
#include "turns.h"

namespace simverbs::trap {

// `events` are poll's. As the kernel does, it sleeps on if another thread closes the descriptor.
WaitEnd AwaitDescriptor(const Call& call, int fd, int events, Time deadline = kNever);

// Calls `attempt` until that gives something other than `busy`, for what no descriptor can watch.
template <typename Attempt>
long RetryUntilFree(const Call& call, long busy, Attempt attempt,
                    Wait::Outside outside = Wait::Outside::kUnlikely) {
  while (true) {
    if (const long result = attempt(); result != busy) return result;
    if (BlockUnlessSignalled({.kind = Wait::Kind::kAnyChange, .outside = outside},
                             MaskIn(call.context)) == WaitEnd::kSignalled)
      return kInterrupted;
  }
}

}  // namespace simverbs::trap
