#include "descriptors.h"

#include <linux/sockios.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>

#include "addresses.h"
#include "clocks.h"
#include "identity.h"
#include "polls.h"
#include "timers.h"

namespace simverbs::trap {
namespace {

bool IsReserved(int fd) { return fd >= wire::kFirstReservedFd && fd <= wire::kLastReservedFd; }

long Close(const Call& call) {
  const auto fd = call.Get<unsigned>(0);
  if (IsReserved(call.Get<int>(0))) return -EBADF;
  DropTimersOf(fd, fd);
  return call.Forward();
}

long CloseRange(const Call& call) {
  constexpr unsigned kBelow = wire::kFirstReservedFd - 1;
  constexpr unsigned kAbove = wire::kLastReservedFd + 1;
  const auto first = call.Get<unsigned>(0);
  const auto last = call.Get<unsigned>(1);
  const auto flags = call.Get<unsigned>(2);
  if (first > last) return -EINVAL;
  if ((flags & CLOSE_RANGE_CLOEXEC) == 0) DropTimersOf(first, last);
  const long error =
      first <= kBelow ? Kernel(SYS_close_range, first, std::min(last, kBelow), flags) : 0;
  if (error != 0 || last < kAbove) return error;
  return Kernel(SYS_close_range, std::max(first, kAbove), last, flags);
}

long DuplicateOnto(const Call& call) {
  if (IsReserved(call.Get<int>(1))) return -EBUSY;
  const long result = call.Forward();
  if (result >= 0 && result != call.Get<int>(0))
    DropTimersOf(call.Get<unsigned>(1), call.Get<unsigned>(1));
  return result;
}

// `call` has been changed into one that does not wait.
long AwaitLock(const Call& call) {
  if (const long result = call.Forward(); result != -EAGAIN) return result;
  const int fd = ThisSlot().descriptors[0] = call.Get<int>(0);
  const bool is_outside = Ask({.kind = RequestKind::kFindLockHolder, .descriptor = fd}) != 0;
  return RetryUntilFree(
      call, -EAGAIN, [&] { return call.Forward(); },
      is_outside ? Wait::Outside::kOtherLock : Wait::Outside::kOwnLock);
}

long Control(Call& call) {
  if (IsReserved(call.Get<int>(0))) return -EBADF;
  const int command = call.Get<int>(1);
  if (command == F_SETLKW || command == F_OFD_SETLKW) {
    call.Set(1, command == F_SETLKW ? F_SETLK : F_OFD_SETLK);
    return AwaitLock(call);
  }
  if (command == F_SETOWN) call.Set(2, RealId(call.Get<int>(2)));
  const long result = call.Forward();
  if (command == F_GETLK && result == 0) {
    pid_t& holder = call.Get<struct flock*>(2)->l_pid;
    holder = ShownId(holder);
  }
  if (command != F_SETLK && command != F_OFD_SETLK) call.cost = Call::Cost::kFree;
  return result;
}

long LockFile(Call& call) {
  if ((call.arguments[1] & LOCK_NB) != 0) return call.Forward();
  call.arguments[1] |= LOCK_NB;
  return AwaitLock(call);
}

long ControlDevice(Call& call) {
  const auto request = call.Get<unsigned>(1);
  if (request == FIONREAD || request == TIOCOUTQ) return call.Forward();
  // Whether the run's input is a terminal must not change its schedule.
  call.cost = Call::Cost::kFree;
  if (request == FIOCLEX && IsReserved(call.Get<int>(0))) return -EBADF;
  if (request == TIOCSPGRP) {
    const int group = RealId(*call.Get<const int*>(2));
    call.Set(2, &group);
    return call.Forward();
  }
  // Programs ask any TCP socket about the interfaces, and ours are not IP sockets.
  if (request >= SIOCGIFNAME && request <= SIOCDEVPRIVATE &&
      TagOf(call.Get<int>(0)).Has(Tag::kTcp)) {
    const Descriptor real(Kernel(SYS_socket, AF_INET, SOCK_DGRAM, 0));
    call.Set(0, real.get());
    return call.Forward();
  }
  const long result = call.Forward();
  if (request == TIOCGPGRP && result == 0) *call.Get<int*>(2) = ShownGroup(*call.Get<int*>(2));
  return result;
}

}  // namespace

wire::FileIdentity IdentityOf(int fd) {
  struct stat file {};
  Kernel(SYS_fstat, fd, &file);
  return {file.st_dev, file.st_ino};
}

bool IsInherited(const struct stat& file) {
  constexpr dev_t kControllingTerminal = 5 << 8;
  if (S_ISCHR(file.st_mode) && file.st_rdev == kControllingTerminal) return true;
  return turns->IsInherited({file.st_dev, file.st_ino});
}

bool IsInherited(int fd) {
  struct stat file {};
  return Kernel(SYS_fstat, fd, &file) == 0 && IsInherited(file);
}

bool IsNonBlocking(int fd) { return (Kernel(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) != 0; }

void ReplaceWith(int fd, const Descriptor& other) {
  const bool closes_on_exec = (Kernel(SYS_fcntl, fd, F_GETFD) & FD_CLOEXEC) != 0;
  Kernel(SYS_fcntl, other.get(), F_SETFL, Kernel(SYS_fcntl, fd, F_GETFL));
  Kernel(SYS_dup3, other.get(), fd, closes_on_exec ? O_CLOEXEC : 0);
}

void MendFileTime(int64_t& seconds, int64_t& nanoseconds) {
  const Time time = ToDuration(timespec{seconds, nanoseconds}).value_or(Time::zero());
  timespec real_now{};
  if (time < turns->real_start) return;
  // A later time is one that the program has set itself.
  Kernel(SYS_clock_gettime, CLOCK_REALTIME, &real_now);
  if (time > ToDuration(real_now)) return;
  seconds = ToTimespec(wire::kTimeOfDayAtStart).tv_sec;
  nanoseconds = 0;
}

void MendFileTimes(struct stat& file) {
  for (timespec* time : {&file.st_atim, &file.st_mtim, &file.st_ctim})
    MendFileTime(time->tv_sec, time->tv_nsec);
}

Result PerformDescriptorCall(Call& call) {
  switch (call.number) {
    case SYS_close: call.cost = Call::Cost::kFree; return Close(call);
    case SYS_close_range: return CloseRange(call);
    case SYS_dup2:
    case SYS_dup3: return DuplicateOnto(call);
    case SYS_fcntl: return Control(call);
    case SYS_flock: return LockFile(call);
    case SYS_ioctl: return ControlDevice(call);
    case SYS_fstat: {
      const long result = call.Forward();
      if (result == 0) MendFileTimes(*call.Get<struct stat*>(1));
      return result;
    }
    default: return std::nullopt;
  }
}

}  // namespace simverbs::trap
