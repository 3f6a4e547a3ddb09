// Steps on timerfds, POSIX timers and the interval timer.
//
// A timer expires either at once, and the step waits for that, or long after the sequence has
// ended. The time that is left is rounded so coarsely that the speed of the run does not show.
#include <sys/time.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <ctime>

#include "differential/sequences/families.h"

namespace simverbs::sequences {
namespace {

// Only POSIX timers send it, and the step that causes it takes it. Linux 6.13 changed what becomes
// of a pending signal when its timer is set again or deleted.
constexpr int kTimerSignal = 41;

std::optional<timer_t> posix_timer;

struct Setting {
  itimerspec times{};
  bool is_absolute = false;
  bool expires = false;
  std::string text;
};

Setting ChooseSetting(Sequence& sequence, clockid_t clock) {
  const time_t interval = sequence.OneOf({0, 2000});
  const std::string every = absl::StrCat(", every ", interval, " s");
  timespec now{};
  clock_gettime(clock, &now);
  switch (sequence.Below(7)) {
    case 0: return {{}, false, false, "off"};
    case 1: return {{{interval, 0}, {3000, 0}}, false, false, "in 3000 s" + every};
    case 2:
      return {{{interval, 0}, {now.tv_sec + 4000, 0}}, true, false, "at now + 4000 s" + every};
    case 3: return {{{interval, 0}, now}, true, true, "at now" + every};
    case 4: return {{{}, {0, 1'000'000'000}}, false, false, "in 1000000000 ns, which is invalid"};
    case 5:
      // The other clocks may not be that old.
      if (clock != CLOCK_REALTIME) break;
      return {{{interval, 0}, {now.tv_sec - 5000, 0}}, true, true, "at now - 5000 s" + every};
    default: break;
  }
  return {{{interval, 0}, {0, 1000}}, false, true, "in 1 us" + every};
}

// Linux runs the timers of a processor in the order of their times, and the process is pinned.
void LetTimersExpire() {
  while (usleep(10) != 0) {
  }
}

std::string Roughly(time_t seconds, long fraction) {
  if (seconds == 0 && fraction == 0) return "0";
  return absl::StrCat("about ", (seconds + 500) / 1000 * 1000, " s");
}

std::string DescribeTimes(const itimerspec& times) {
  return absl::StrCat(Roughly(times.it_value.tv_sec, times.it_value.tv_nsec), " left, every ",
                      times.it_interval.tv_sec, " s");
}

Constant ChooseClock(Sequence& sequence) {
  return sequence.OneOf({NAMED(CLOCK_MONOTONIC), NAMED(CLOCK_REALTIME), NAMED(CLOCK_BOOTTIME)});
}

void SetTimerfd(Sequence& sequence, const Descriptor& timer) {
  const Setting setting = ChooseSetting(sequence, timer.domain);
  itimerspec old{};
  const int flags = setting.is_absolute ? TFD_TIMER_ABSTIME : 0;
  const std::string outcome = Outcome(timerfd_settime(timer.fd, flags, &setting.times, &old));
  sequence.Log("timerfd_settime(", timer.name, ", ", setting.text, ") = ", outcome, ", was ",
               DescribeTimes(old));
  if (setting.expires) LetTimersExpire();
}

void GetTimerfd(Sequence& sequence, const Descriptor& timer) {
  itimerspec times{};
  const std::string outcome = Outcome(timerfd_gettime(timer.fd, &times));
  sequence.Log("timerfd_gettime(", timer.name, ") = ", outcome, ", ", DescribeTimes(times));
}

void OpenTimerfd(Sequence& sequence) {
  const Constant clock = ChooseClock(sequence);
  const int fd = timerfd_create(clock.value, TFD_NONBLOCK);
  const Descriptor timer = sequence.Add(kTimerfd, fd, clock.value);
  sequence.Log(timer.name, " = timerfd_create(", clock.name, ")");
}

void SetPosixTimer(Sequence& sequence) {
  if (!posix_timer) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = kTimerSignal;
    event.sigev_value.sival_int = sequence.step();
    sequence.Log("timer_create(CLOCK_REALTIME) = ",
                 Outcome(timer_create(CLOCK_REALTIME, &event, &posix_timer.emplace())));
  }
  sigset_t set{};
  sigaddset(&set, kTimerSignal);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  const Setting setting = ChooseSetting(sequence, CLOCK_REALTIME);
  itimerspec old{};
  const int flags = setting.is_absolute ? TIMER_ABSTIME : 0;
  const std::string outcome = Outcome(timer_settime(*posix_timer, flags, &setting.times, &old));
  sequence.Log("timer_settime(", setting.text, ") = ", outcome, ", was ", DescribeTimes(old));
  if (!setting.expires) return;
  siginfo_t info{};
  const int signal = sigwaitinfo(&set, &info);
  sequence.Log("sigwaitinfo() = ", DescribeSignal(signal, info.si_code, info.si_int), ", overrun ",
               info.si_overrun);
  sequence.Log("timer_getoverrun() = ", Outcome(timer_getoverrun(*posix_timer)));
}

void GetPosixTimer(Sequence& sequence) {
  if (!posix_timer) return;
  itimerspec times{};
  const std::string outcome = Outcome(timer_gettime(*posix_timer, &times));
  sequence.Log("timer_gettime() = ", outcome, ", ", DescribeTimes(times));
}

void DeletePosixTimer(Sequence& sequence) {
  if (!posix_timer) return;
  sequence.Log("timer_delete() = ", Outcome(timer_delete(*posix_timer)));
  posix_timer.reset();
}

void SetIntervalTimer(Sequence& sequence) {
  const auto times = sequence.OneOf<itimerval>(
      {{}, {{}, {0, 1}}, {{}, {0, 1}}, {{}, {3000, 0}}, {{2000, 0}, {3000, 0}}});
  itimerval old{};
  const std::string outcome = Outcome(setitimer(ITIMER_REAL, &times, &old));
  sequence.Log("setitimer(in ", times.it_value.tv_sec, " s and ", times.it_value.tv_usec,
               " us, every ", times.it_interval.tv_sec, " s) = ", outcome, ", was ",
               Roughly(old.it_value.tv_sec, old.it_value.tv_usec), " left, every ",
               old.it_interval.tv_sec, " s");
  if (times.it_value.tv_usec != 0) LetTimersExpire();
}

void SetAlarm(Sequence& sequence) {
  const unsigned seconds = sequence.OneOf({0, 4000});
  sequence.Log("alarm(", seconds, ") = ", Roughly(alarm(seconds), 0));
}

}  // namespace

void ResetTimers() {
  alarm(0);
  if (posix_timer) timer_delete(*posix_timer);
  posix_timer.reset();
}

Family TimerFamily() {
  return {{{OpenTimerfd, 4}},
          {{On<kTimerfd, SetTimerfd>, 12},
           {On<kTimerfd, GetTimerfd>, 4},
           {On<kTimerfd, Read>, 6},
           {SetPosixTimer, 4},
           {GetPosixTimer, 2},
           {DeletePosixTimer, 1},
           {SetIntervalTimer, 4},
           {SetAlarm, 1}}};
}

}  // namespace simverbs::sequences
