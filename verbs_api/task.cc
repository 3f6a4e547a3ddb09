#include "simverbs/task.h"

#include "simverbs/backend.h"

namespace simverbs {

void Run(Backend& backend, Task& task) {
  // Collecting events is a system call, which a busy task should not pay for on every turn.
  constexpr int kBusyTurnsPerCollection = 1024;
  int busy_turns = 0;
  while (true) {
    const Progress progress = task.Poll(backend.Now());
    if (progress.done) return;
    const bool busy = progress.progressed || progress.spinning;
    if (busy && ++busy_turns < kBusyTurnsPerCollection) continue;
    busy_turns = 0;
    backend.Wait(busy ? Time::zero() : progress.deadline);
  }
}

}  // namespace simverbs
