// Reads a thread's request out of the memory that every process of the run can write to. A stray
// pointer in a program must not crash simverbs-run, or make it signal a process that is not ours.
#pragma once

#include <optional>

#include "simverbs/channel/turns.h"

namespace simverbs::server {

// A copy, in which every value is in its range. Nothing if one is not.
std::optional<channel::Request> ReadRequest(const channel::ThreadSlot& slot);

// The time that a thread claims to have reached, in a turn that was to end at `turn_ends`. Its last
// call may have taken it a little further.
Time ReadTime(const channel::Turns& turns, Time turn_ends);

}  // namespace simverbs::server
