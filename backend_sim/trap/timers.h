// alarm, setitimer, timer_create and timerfd, in virtual time. simverbs-run knows only when a
// process's next timer is due, and then gives one of its threads a turn, which fires it.
#pragma once

#include "state.h"

namespace simverbs::trap {

void FireDueTimers();

// A child starts with none of its parent's timers running.
void DisarmTimers(wire::ProcessSlot& child);
// Drops those that do not last through an exec.
void DropTimersAfterExec();
// The descriptors from `first` to `last` have been closed.
void DropTimersOf(unsigned first, unsigned last);

}  // namespace simverbs::trap
