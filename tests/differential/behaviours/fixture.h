// The tests in this folder use only Linux. test_behaviours.py runs each in a process of its own, on
// the kernel and in deterministic runs, so a test leaves it to the exit to clean up.
#pragma once

#include <poll.h>

#include "deterministic/fixture.h"

namespace simverbs::deterministic_test {

// The errno of a call that failed, or 0.
inline int ErrorOf(long result) { return result < 0 ? errno : 0; }

// Returns the events that ended the wait, or 0 after a time that only guards against a hang.
inline int Await(int fd, short events) {
  pollfd entry{fd, events, 0};
  poll(&entry, 1, 60'000);
  return entry.revents;
}

}  // namespace simverbs::deterministic_test
