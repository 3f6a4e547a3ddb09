// Every clock that a program can read, in virtual time.
#pragma once

#include <signal.h>
#include <sys/time.h>

#include <ctime>
#include <optional>

#include "simverbs/time.h"

namespace simverbs::trap {

// Nothing for a time that Linux would refuse, and kNever for one too far off to count.
std::optional<Duration> ToDuration(const timespec& time);
std::optional<Duration> ToDuration(const timeval& time);
timespec ToTimespec(Duration time);
timeval ToTimeval(Duration time);

// When a wait of that length ends. With no `length` it never does.
std::optional<Time> DeadlineAfter(const timespec* length);
// When `clock` shows `reading`.
Time WhenClockShows(clockid_t clock, Duration reading);

// Makes the vDSO's functions into system calls. False if it cannot be written to.
bool RedirectVdso(uintptr_t vdso);

// The handler of SIGSEGV, which is what `rdtsc` raises here.
void OnSegmentationFault(int signal, siginfo_t* info, void* context);

}  // namespace simverbs::trap
