// What each thread of a deterministic run waits for, and where, for the report of a hang.
#pragma once

#include <string>
#include <vector>

#include "simverbs/channel/turns.h"
#include "simverbs/scheduler/scheduler.h"

namespace simverbs::server {

// The threads must not be running. A frame's line is indented.
std::vector<std::string> DescribeProcess(const channel::Turns& turns,
                                         const scheduler::Scheduler& scheduler,
                                         scheduler::ProcessId process);

}  // namespace simverbs::server
