// Futexes. Their waiters are in the scheduler's queues, and never in the kernel's.
#include <linux/futex.h>

#include <climits>

#include "call.h"
#include "clocks.h"
#include "mappings.h"
#include "signals.h"
#include "turns.h"

namespace simverbs::trap {
namespace {

struct Futex {
  Futex(const Call& call, size_t index)
      : word(*call.Get<uint32_t*>(index)),
        key(KeyOf(call.Get<uintptr_t>(index), (call.Get<int>(1) & FUTEX_PRIVATE_FLAG) != 0)) {}

  WaitEnd Await(const Call& call, Time deadline, uint32_t bitset) const {
    ThisSlot().futex_address = reinterpret_cast<uintptr_t>(&word);
    return BlockUnlessSignalled(
        {Wait::Kind::kFutex, deadline, key, bitset, (word & FUTEX_WAITERS) != 0},
        MaskIn(call.context));
  }

  int Wake(int most, uint32_t bitset = FUTEX_BITSET_MATCH_ANY) const {
    return Ask(
        {.kind = RequestKind::kWakeFutex, .wait = {.futex = key, .bitset = bitset}, .count = most});
  }

  uint32_t& word;
  const scheduler::FutexKey key;
};

std::optional<Time> AbsoluteDeadline(const Call& call, clockid_t clock) {
  const auto* given = call.Get<const timespec*>(3);
  if (given == nullptr) return kNever;
  const std::optional<Duration> reading = ToDuration(*given);
  if (!reading) return std::nullopt;
  return WhenClockShows(clock, *reading);
}

long AwaitWake(const Call& call, std::optional<Time> deadline, uint32_t bitset) {
  if (!deadline || bitset == 0) return -EINVAL;
  const Futex futex(call, 0);
  const auto expected = call.Get<uint32_t>(2);
  if (futex.word != expected) return -EAGAIN;
  while (true) {
    switch (futex.Await(call, *deadline, bitset)) {
      case WaitEnd::kWoken: return 0;
      case WaitEnd::kTimedOut: return -ETIMEDOUT;
      case WaitEnd::kSignalled: return *deadline == kNever ? kInterrupted : -EINTR;
      case WaitEnd::kLookAgain:
        if (futex.word != expected) return 0;
    }
  }
}

long Requeue(const Call& call, bool compares) {
  const Futex from(call, 0);
  if (compares && from.word != call.Get<uint32_t>(5)) return -EAGAIN;
  return Ask({.kind = RequestKind::kWakeFutex,
              .wait = {.futex = from.key},
              .count = call.Get<int>(2),
              .requeue_count = call.Get<int>(3),
              .requeue_to = Futex(call, 4).key});
}

// A lock that inherits priority holds its owner's real id, which is what libc has.
long Lock(const Call& call, std::optional<Time> deadline, bool may_wait) {
  if (!deadline) return -EINVAL;
  const Futex futex(call, 0);
  const auto own = static_cast<uint32_t>(ThisSlot().real_id);
  while ((futex.word & FUTEX_TID_MASK) != 0) {
    if ((futex.word & FUTEX_TID_MASK) == own) return -EDEADLK;
    if (!may_wait) return -EAGAIN;
    futex.word |= FUTEX_WAITERS;
    const WaitEnd end = futex.Await(call, *deadline, FUTEX_BITSET_MATCH_ANY);
    if (end == WaitEnd::kTimedOut) return -ETIMEDOUT;
    if (end == WaitEnd::kSignalled) TakeSignalsUnder(MaskIn(call.context));
  }
  futex.word |= own;
  return 0;
}

long Unlock(const Call& call) {
  const Futex futex(call, 0);
  if ((futex.word & FUTEX_TID_MASK) != static_cast<uint32_t>(ThisSlot().real_id)) return -EPERM;
  futex.word = 0;
  futex.Wake(INT_MAX);
  return 0;
}

long UseFutex(const Call& call) {
  if (call.arguments[0] == 0) return -EFAULT;
  const int operation = call.Get<int>(1);
  const clockid_t clock =
      (operation & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  // Linux wakes one waiter even where it is asked for none.
  const int most = std::max(call.Get<int>(2), 1);
  switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
      return AwaitWake(call, DeadlineAfter(call.Get<const timespec*>(3)), FUTEX_BITSET_MATCH_ANY);
    case FUTEX_WAIT_BITSET:
      return AwaitWake(call, AbsoluteDeadline(call, clock), call.Get<uint32_t>(5));
    case FUTEX_WAKE: return Futex(call, 0).Wake(most);
    case FUTEX_WAKE_BITSET: return Futex(call, 0).Wake(most, call.Get<uint32_t>(5));
    case FUTEX_REQUEUE: return Requeue(call, false);
    case FUTEX_CMP_REQUEUE: return Requeue(call, true);
    case FUTEX_LOCK_PI: return Lock(call, AbsoluteDeadline(call, CLOCK_REALTIME), true);
    case FUTEX_LOCK_PI2: return Lock(call, AbsoluteDeadline(call, clock), true);
    case FUTEX_TRYLOCK_PI: return Lock(call, kNever, false);
    case FUTEX_UNLOCK_PI: return Unlock(call);
    default: return -ENOSYS;
  }
}

}  // namespace

Result PerformFutexCall(Call& call) {
  constexpr long kFutexWaitv = 449;
  constexpr long kFutexWake = 454;
  constexpr long kFutexWait = 455;
  constexpr long kFutexRequeue = 456;
  switch (call.number) {
    case SYS_futex: return UseFutex(call);
    // Programs that know the newer calls fall back on the old one.
    case kFutexWaitv:
    case kFutexWake:
    case kFutexWait:
    case kFutexRequeue: return -ENOSYS;
    default: return std::nullopt;
  }
}

}  // namespace simverbs::trap
