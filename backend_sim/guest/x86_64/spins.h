// Loops that wait on memory and make no call.
//
// A real timer interrupts each thread now and then. One that has made no call since the last tick
// is single-stepped. If its registers and stack come back to a state that they had, and it has
// changed no other memory, then it would go round for ever: it is spinning. It gives up its turn
// until something else has run.
//
// A loop may also change a few bytes and restore them, as one does that takes a lock to look at a
// flag. Such a loop naps, and stops at another place each time (kMovingOn), so that others get the
// lock.
//
// When the tick comes differs from run to run, but the result does not. A spin takes no virtual
// time, and it is always stopped at the same place in its loop.
//
//   kOff --tick--> kSeeking --state repeats--> kParking --at the place: wait--> kResuming
//   kResuming --state repeats: wait again--> kResuming      any phase --loop is left--> kOff
#pragma once

#include <signal.h>
#include <ucontext.h>

namespace simverbs::trap {

void StartTicks();
void StopTicks();
void StopStepping(ucontext_t& context);

// The handlers of kTickSignal and SIGTRAP.
void OnTick(int signal, siginfo_t* info, void* context);
void OnStep(int signal, siginfo_t* info, void* context);

}  // namespace simverbs::trap
