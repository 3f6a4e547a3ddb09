// Futexes. Their waiters are in the scheduler's queues, and never in the kernel's.
#pragma once

#include <cstdint>

#include "simverbs/scheduler/wait.h"

namespace simverbs::trap {

// Unless `is_private`, it is the same in every process that has the word mapped.
scheduler::FutexKey KeyOf(uintptr_t address, bool is_private);

}  // namespace simverbs::trap
