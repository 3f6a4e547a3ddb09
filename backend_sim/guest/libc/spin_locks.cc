// Programs hold spin locks across verbs that an adapter does without blocking, and that here wait
// for the fabric. A thread that spun meanwhile would take the processor which the fabric needs.
// On the wall clock, that makes 64 MPI ranks on two cores about five times as slow.
#include <pthread.h>
#include <sched.h>

#include <cerrno>

#include "libc/next.h"

extern "C" int pthread_spin_lock(pthread_spinlock_t* lock) noexcept {
  constexpr int kTriesBetweenYields = 16;
  // A sanitizer in front of this library must not see the lock taken twice.
  const auto try_lock = SIMVERBS_NEXT(pthread_spin_trylock);
  while (true) {
    for (int i = 0; i < kTriesBetweenYields; ++i) {
      const int result = try_lock(lock);
      if (result != EBUSY) return result;
    }
    sched_yield();
  }
}
