#include "timers.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <climits>

#include "call.h"
#include "clocks.h"
#include "identity.h"
#include "signals.h"
#include "turns.h"

namespace simverbs::trap {
namespace {

using TimerKind = Timer::Kind;

// How long until a timer is next due, where 0 is never, and how often after that.
struct Setting {
  Duration left{};
  Duration period{};
};

Timer* FindTimer(TimerKind kind, int name) {
  for (Timer& timer : ThisProcess().timers) {
    if (timer.kind == kind && (kind == TimerKind::kFree || timer.name == name)) return &timer;
  }
  return nullptr;
}

// Null if the process has too many.
Timer* NewTimer(TimerKind kind, int name, clockid_t clock, int signal) {
  Timer* timer = FindTimer(TimerKind::kFree, 0);
  if (timer != nullptr) *timer = {kind, name, clock, kNever, {}, signal, 0, {}, 0};
  return timer;
}

void PublishNextTimer() {
  Time next = kNever;
  for (const Timer& timer : ThisProcess().timers) {
    if (timer.kind != TimerKind::kFree) next = std::min(next, timer.due);
  }
  ThisProcessSlot().next_timer = next;
  turns->turn_ends = std::min(turns->turn_ends, next);
}

void DropTimersIf(auto is_doomed) {
  for (Timer& timer : ThisProcess().timers) {
    if (timer.kind != TimerKind::kFree && is_doomed(timer)) timer.kind = TimerKind::kFree;
  }
  PublishNextTimer();
}

Setting SettingOf(const Timer& timer) {
  if (timer.due == kNever) return {{}, timer.period};
  return {std::max(timer.due - Now(), Duration(1)), timer.period};
}

// Returns what it was.
Setting SetTimer(Timer& timer, Setting setting, bool is_absolute) {
  const Setting before = SettingOf(timer);
  timer.period = setting.period;
  timer.due = is_absolute ? WhenClockShows(timer.clock, setting.left) : After(Now(), setting.left);
  if (setting.left == Duration::zero()) timer.due = kNever;
  PublishNextTimer();
  return before;
}

void Fire(Timer& timer) {
  const bool repeats = timer.period != Duration::zero();
  const int64_t expirations = repeats ? 1 + (Now() - timer.due) / timer.period : 1;
  timer.due = repeats ? After(timer.due, expirations * timer.period) : kNever;
  timer.overruns = static_cast<int>(std::min<int64_t>(expirations - 1, INT_MAX));
  if (timer.kind == TimerKind::kDescriptor) Kernel(SYS_write, timer.name, &expirations, 8);
  if (timer.signal == 0) return;

  siginfo_t info{};
  info.si_signo = timer.signal;
  info.si_code = SI_TIMER;
  info.si_timerid = timer.name;
  info.si_overrun = timer.overruns;
  info.si_value = timer.value;
  const int process = ThisProcessSlot().real_id;
  if (timer.thread != 0) {
    Kernel(SYS_rt_tgsigqueueinfo, process, timer.thread, timer.signal, &info);
  } else {
    Kernel(SYS_rt_sigqueueinfo, process, timer.signal, &info);
  }
  AnnounceSignal(process, timer.signal);
}

// Those that count processor time count all virtual time here.
Timer* IntervalTimer(int which) {
  constexpr int kSignals[] = {SIGALRM, SIGVTALRM, SIGPROF};
  if (which < ITIMER_REAL || which > ITIMER_PROF) return nullptr;
  Timer* timer = FindTimer(TimerKind::kInterval, which);
  if (timer != nullptr) return timer;
  return NewTimer(TimerKind::kInterval, which, CLOCK_MONOTONIC, kSignals[which]);
}

long SetAlarm(unsigned seconds) {
  Timer* timer = IntervalTimer(ITIMER_REAL);
  if (timer == nullptr) return 0;
  const Duration left = SetTimer(*timer, {std::chrono::seconds(seconds)}, false).left;
  if (left == Duration::zero()) return 0;
  return std::max<long>(std::chrono::round<std::chrono::seconds>(left).count(), 1);
}

void Put(Setting setting, itimerval& out) {
  out = {ToTimeval(setting.period),
         ToTimeval(std::chrono::ceil<std::chrono::microseconds>(setting.left))};
}
void Put(Setting setting, itimerspec& out) {
  out = {ToTimespec(setting.period), ToTimespec(setting.left)};
}

// Either of `wanted` and `old` may be null.
template <typename Spec>
long Exchange(Timer* timer, const Spec* wanted, Spec* old, bool is_absolute) {
  if (timer == nullptr) return -EINVAL;
  Setting before = SettingOf(*timer);
  if (wanted != nullptr) {
    const std::optional<Duration> left = ToDuration(wanted->it_value);
    const std::optional<Duration> period = ToDuration(wanted->it_interval);
    if (!left || !period) return -EINVAL;
    before = SetTimer(*timer, {*left, *period}, is_absolute);
  }
  if (old != nullptr) Put(before, *old);
  return 0;
}

long CreatePosixTimer(const Call& call) {
  const int id = ThisProcess().last_timer_id++;
  Timer* timer = NewTimer(TimerKind::kPosix, id, call.Get<clockid_t>(0), SIGALRM);
  if (timer == nullptr) return -EAGAIN;
  timer->value.sival_int = id;
  if (const auto* event = call.Get<const sigevent*>(1)) {
    timer->signal = event->sigev_notify == SIGEV_NONE ? 0 : event->sigev_signo;
    timer->value = event->sigev_value;
    if (event->sigev_notify == SIGEV_THREAD_ID) timer->thread = RealId(event->_sigev_un._tid);
  }
  *call.Get<int*>(2) = id;
  return 0;
}

// A timerfd is an eventfd that we add the expirations to.
long CreateTimerDescriptor(const Call& call) {
  if (FindTimer(TimerKind::kFree, 0) == nullptr) return -EMFILE;
  const long fd = Kernel(SYS_eventfd2, 0, call.Get<int>(1));
  if (fd >= 0) NewTimer(TimerKind::kDescriptor, static_cast<int>(fd), call.Get<clockid_t>(0), 0);
  return fd;
}

long SetTimerDescriptor(const Call& call) {
  const int fd = call.Get<int>(0);
  const long flags = Kernel(SYS_fcntl, fd, F_GETFL);
  if (flags < 0) return flags;
  Timer* timer = FindTimer(TimerKind::kDescriptor, fd);
  // It is a duplicate, or has come from another process.
  if (timer == nullptr) timer = NewTimer(TimerKind::kDescriptor, fd, CLOCK_MONOTONIC, 0);
  uint64_t unread = 0;
  Kernel(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);
  Kernel(SYS_read, fd, &unread, sizeof unread);
  Kernel(SYS_fcntl, fd, F_SETFL, flags);
  return Exchange(timer, call.Get<const itimerspec*>(2), call.Get<itimerspec*>(3),
                  (call.Get<int>(1) & TFD_TIMER_ABSTIME) != 0);
}

Result UsePosixTimer(const Call& call) {
  Timer* timer = FindTimer(TimerKind::kPosix, call.Get<int>(0));
  if (timer == nullptr) return -EINVAL;
  switch (call.number) {
    case SYS_timer_settime:
      return Exchange(timer, call.Get<const itimerspec*>(2), call.Get<itimerspec*>(3),
                      (call.Get<int>(1) & TIMER_ABSTIME) != 0);
    case SYS_timer_gettime:
      return Exchange<itimerspec>(timer, nullptr, call.Get<itimerspec*>(1), false);
    case SYS_timer_getoverrun: return timer->overruns;
    default: DropTimersIf([&](const Timer& other) { return &other == timer; }); return 0;
  }
}

}  // namespace

void FireDueTimers() {
  if (Now() < ThisProcessSlot().next_timer) return;
  ThisThread().made_progress = true;
  // Each may give up the turn, and meanwhile this process has no timer due.
  ThisProcessSlot().next_timer = kNever;
  for (Timer& timer : ThisProcess().timers) {
    if (timer.kind != TimerKind::kFree && timer.due <= Now()) Fire(timer);
  }
  PublishNextTimer();
}

void DisarmTimers(wire::ProcessSlot& child) {
  for (Timer& timer : StateOf(child).timers) {
    timer.due = kNever;
    if (timer.kind != TimerKind::kDescriptor) timer.kind = TimerKind::kFree;
  }
  child.next_timer = kNever;
}

void DropTimersAfterExec() {
  DropTimersIf([](const Timer& timer) {
    if (timer.kind == TimerKind::kDescriptor) return Kernel(SYS_fcntl, timer.name, F_GETFD) < 0;
    return timer.kind == TimerKind::kPosix;
  });
}

void DropTimersOf(unsigned first, unsigned last) {
  DropTimersIf([&](const Timer& timer) {
    const auto fd = static_cast<unsigned>(timer.name);
    return timer.kind == TimerKind::kDescriptor && fd >= first && fd <= last;
  });
}

Result PerformTimerCall(Call& call) {
  switch (call.number) {
    case SYS_alarm: return SetAlarm(call.Get<unsigned>(0));
    case SYS_setitimer:
      return Exchange(IntervalTimer(call.Get<int>(0)), call.Get<const itimerval*>(1),
                      call.Get<itimerval*>(2), false);
    case SYS_getitimer:
      return Exchange<itimerval>(IntervalTimer(call.Get<int>(0)), nullptr, call.Get<itimerval*>(1),
                                 false);
    case SYS_timer_create: return CreatePosixTimer(call);
    case SYS_timer_settime:
    case SYS_timer_gettime:
    case SYS_timer_getoverrun:
    case SYS_timer_delete: return UsePosixTimer(call);
    case SYS_timerfd_create: return CreateTimerDescriptor(call);
    case SYS_timerfd_settime: return SetTimerDescriptor(call);
    case SYS_timerfd_gettime:
      return Exchange<itimerspec>(FindTimer(TimerKind::kDescriptor, call.Get<int>(0)), nullptr,
                                  call.Get<itimerspec*>(1), false);
    default: return std::nullopt;
  }
}

}  // namespace simverbs::trap
