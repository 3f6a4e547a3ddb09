// The few functions that this library exports. They run as part of the program, and not in a
// handler.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>

#include "call.h"
#include "signals.h"
#include "simverbs/wire/verb_points.h"
#include "turns.h"

namespace simverbs::trap {
namespace {

// Unlike Kernel, this is trapped.
long CallAsProgram(long number, long first, long second = 0) {
  asm volatile("xorl %%edx, %%edx; syscall"
               : "+a"(number)
               : "D"(first), "S"(second)
               : "rcx", "rdx", "r11", "memory");
  return number;
}

// A trap costs more than a poll does, so these go without one while the thread keeps its turn.
void PollInVain() {
  CountCall();
  if (CanSpendOnEmptyPoll()) return SpendOnEmptyPoll();
  CallAsProgram(SYS_sched_yield, 0);
}

void Work(Duration time) {
  CountCall();
  if (CanSpend(time)) return Spend(time);
  CallAsProgram(kSpendCall, time.count());
}

void EnterVerb() {
  constexpr Duration kVerbTime = std::chrono::nanoseconds(50);
  constexpr SignalSet kBlocked = ~(kOwnSignals | kFaultSignals);
  Work(kVerbTime);
  ThreadState& thread = ThisThread();
  Kernel(SYS_rt_sigprocmask, SIG_BLOCK, &kBlocked, &thread.mask_outside_verb, sizeof kBlocked);
  thread.is_in_verb = true;
}

void LeaveVerb() {
  ThisThread().is_in_verb = false;
  SetMask(ThisThread().mask_outside_verb);
  Work({});
}

// A loop that takes a lock to look at a flag makes no system call, and changes memory as it goes.
// So after many locks in a row, one counts as an empty poll.
template <typename Lock>
int CountAndLock(Lock* lock, std::atomic<void*>& next, const char* name) {
  constexpr uint32_t kLocksInAPoll = 4096;
  if (next == nullptr) next = dlsym(RTLD_NEXT, name);
  if (turns != nullptr && ++ThisThread().locks % kLocksInAPoll == 0) PollInVain();
  return reinterpret_cast<int (*)(Lock*)>(next.load())(lock);
}

}  // namespace
}  // namespace simverbs::trap

namespace trap = simverbs::trap;

#define SIMVERBS_COUNTED_LOCK(name, Lock)                        \
  [[gnu::visibility("default")]] int name(Lock* lock) noexcept { \
    static constinit std::atomic<void*> next = nullptr;          \
    return trap::CountAndLock(lock, next, #name);                \
  }

extern "C" {

bool simverbs_pass(simverbs::wire::VerbPoint point) {
  if (trap::turns == nullptr) return false;
  switch (point) {
    case simverbs::wire::VerbPoint::kEnter: trap::EnterVerb(); break;
    case simverbs::wire::VerbPoint::kLeave: trap::LeaveVerb(); break;
    case simverbs::wire::VerbPoint::kEmptyPoll: trap::PollInVain(); break;
    case simverbs::wire::VerbPoint::kProgress: trap::NoteProgress(); break;
  }
  return true;
}

SIMVERBS_COUNTED_LOCK(pthread_mutex_lock, pthread_mutex_t)
SIMVERBS_COUNTED_LOCK(pthread_mutex_trylock, pthread_mutex_t)
SIMVERBS_COUNTED_LOCK(pthread_rwlock_rdlock, pthread_rwlock_t)
SIMVERBS_COUNTED_LOCK(pthread_rwlock_wrlock, pthread_rwlock_t)
SIMVERBS_COUNTED_LOCK(pthread_spin_lock, pthread_spinlock_t)
SIMVERBS_COUNTED_LOCK(pthread_spin_trylock, pthread_spinlock_t)

// libc reads this from memory that the kernel keeps up to date.
[[gnu::visibility("default")]] int sched_getcpu() noexcept { return 0; }

// std::random_device::_M_getval, which would use `rdseed` or `rdrand`.
[[gnu::visibility("default")]] unsigned _ZNSt13random_device9_M_getvalEv() {
  unsigned bits = 0;
  trap::CallAsProgram(SYS_getrandom, trap::ToRegister(&bits), sizeof bits);
  return bits;
}

}  // extern "C"
