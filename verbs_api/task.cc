#include "simverbs/task.h"

#include "simverbs/backend.h"

namespace simverbs {

void Run(Backend& backend, Task& task) {
  // Collecting events is a system call, which a busy task should not pay for on every turn. The
  // time limit is for turns that are slow, as on a machine with too few cores.
  constexpr int kBusyTurnsPerCollection = 1024;
  constexpr Duration kBusyTimePerCollection = std::chrono::milliseconds(10);
  int busy_turns = 0;
  Time busy_since{};
  while (true) {
    const Time now = backend.Now();
    if (busy_turns == 0) busy_since = now;
    const Progress progress = task.Poll(now);
    if (progress.done) return;
    const bool busy = progress.progressed || progress.spinning;
    if (busy && ++busy_turns < kBusyTurnsPerCollection && now - busy_since < kBusyTimePerCollection)
      continue;
    busy_turns = 0;
    backend.Wait(busy ? Time::zero() : progress.deadline);
  }
}

}  // namespace simverbs
