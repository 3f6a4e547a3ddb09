#include "turns/turns.h"

#include <asm/prctl.h>
#include <linux/futex.h>

#include <algorithm>
#include <chrono>

#include "syscalls/processes/signals.h"
#include "syscalls/time/timers.h"
#include "x86_64/spins.h"

namespace simverbs::trap {
namespace {

using namespace std::chrono_literals;
using SlotState = channel::ThreadSlot::State;

// A thread that keeps finding nothing sleeps after so many polls, and for longer each time. News
// from the fabric ends the sleep, so it delays no completion.
constexpr uint32_t kPollsBetweenNaps = 16;
constexpr Duration kEmptyPollTime = 20ns;
constexpr Duration kNapPerPoll = 160ns;
constexpr Duration kLongestNap = 50ms;

// Each reading in a row takes longer too, but slowly: programs calibrate one clock by another.
constexpr Duration kClockReadingTime = 10ns;
constexpr uint32_t kReadingsPerExtraNanosecond = 8;

void CountCpuTime(Duration time) {
  ThisThread().cpu_time += time;
  ThisProcess().cpu_time += time;
}

Duration NextClockReadingTime() {
  return kClockReadingTime + Duration(ThisThread().clock_readings / kReadingsPerExtraNanosecond);
}

bool MustKeepTurn() { return ThisThread().is_in_verb || ThisThread().tracees != 0; }

// A timer that goes off only once may be a watchdog, whose handler never returns. If it does
// return, a long wait in a search lets the signal come by itself.
bool IsForADeadline(int signal) {
  bool has_a_timer = false;
  for (const Timer& timer : ThisProcess().timers) {
    if (timer.kind == Timer::Kind::kFree || timer.signal != signal) continue;
    if (timer.period != Duration::zero()) return false;
    has_a_timer = true;
  }
  return has_a_timer;
}

// Whether Linux could end that call with EINTR for a signal that asks nothing of the thread, such
// as that of a timer or a child. For epoll_wait it is enough that the process is stopped and
// continued.
bool CanBeInterruptedInPassing(Wait::Call call, SignalSet mask) {
  if (call == Wait::Call::kNone) return false;
  if (call == Wait::Call::kEpollWait) return true;
  constexpr int kPassingSignals[] = {SIGALRM, SIGVTALRM, SIGPROF, SIGCHLD, SIGWINCH, SIGURG, SIGIO};
  return std::ranges::any_of(kPassingSignals, [&](int signal) {
    return ThisProcess().actions[signal].has_handler() && (mask & SetOf(signal)) == 0 &&
           !IsForADeadline(signal) && (call != Wait::Call::kRead || !RestartsCalls(signal));
  });
}

}  // namespace

void Attach(channel::ThreadSlot& slot) {
  StateOf(slot).slot = &slot;
  Kernel(SYS_arch_prctl, ARCH_SET_GS, slot.trap_state);
  Kernel(SYS_sigaltstack, &StateOf(slot).handler_stack, nullptr);
  TrapSystemCalls();
  StartTicks();
}

void AwaitTurn() {
  std::atomic<SlotState>& state = ThisSlot().state;
  while (state == SlotState::kAsking)
    Kernel(SYS_futex, &state, FUTEX_WAIT, SlotState::kAsking, nullptr);
}

void CountCall() {
  std::atomic<uint64_t>& calls = ThisSlot().calls;
  calls.store(calls.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  ThisThread().made_progress = true;
}

void EnterFrom(ucontext_t& context) {
  StopStepping(context);
  channel::ThreadSlot& slot = ThisSlot();
  slot.context = reinterpret_cast<uintptr_t>(&context);
  slot.descriptor_count = 0;
  ThisThread().mask_at_last_call = MaskIn(context) | ThisThread().shadow_mask;
  CountCall();
  if (slot.state == SlotState::kDetached) Ask({RequestKind::kYield});
}

void Tell(const channel::Request& request) {
  channel::ThreadSlot& slot = ThisSlot();
  slot.request = request;
  slot.request.made_progress = ThisThread().made_progress ? 1 : 0;
  slot.state = SlotState::kAsking;
  const uint64_t one = 1;
  Kernel(SYS_write, channel::kDoorbellFd, &one, sizeof one);
}

int Ask(const channel::Request& request) {
  Tell(request);
  AwaitTurn();
  return ThisSlot().reply;
}

bool CanSpend(Duration time) {
  return Now() + time < std::min(turns->turn_ends, ThisProcessSlot().next_timer) &&
         ThisProcess().cpu_time + time < ThisProcess().next_processor_timer &&
         ThisSlot().state == SlotState::kRunning;
}

bool CanSpendOnEmptyPoll() {
  return (ThisThread().empty_polls + 1) % kPollsBetweenNaps != 0 && CanSpend(kEmptyPollTime);
}

bool CanSpendOnClockReading() { return !MustKeepTurn() && CanSpend(NextClockReadingTime()); }

void Spend(Duration time) {
  if (MustKeepTurn()) return;
  CountCpuTime(time);
  turns->now += time;
  if (turns->now >= turns->turn_ends || ThisSlot().state == SlotState::kDetached)
    Ask({RequestKind::kYield});
  FireDueTimers();
}

bool IsPreemptionDue(Point point) {
  if (MustKeepTurn()) return false;
  channel::PointCounter& counter = turns->points[IndexOf(ThisSlot())][static_cast<size_t>(point)];
  return ++counter.passed == counter.next_preemption;
}

void Preempt(Point point) {
  Ask({.kind = RequestKind::kPreempt, .point = point});
  FireDueTimers();
}

void NoteProgress() {
  ThreadState& thread = ThisThread();
  thread.empty_polls = thread.clock_readings = thread.locks = thread.free_calls = 0;
}

void SpendOnEmptyPoll() {
  ThreadState& thread = ThisThread();
  if (MustKeepTurn()) return;
  if (++thread.empty_polls % kPollsBetweenNaps != 0) return Spend(kEmptyPollTime);
  const Time start = Now();
  const Duration nap = std::min(thread.empty_polls * kNapPerPoll, kLongestNap);
  if (Block({Wait::Kind::kNews, start + nap}) == WaitEnd::kNews) NoteProgress();
  CountCpuTime(Now() - start);
}

void SpendOnClockReading() {
  const Duration time = NextClockReadingTime();
  ++ThisThread().clock_readings;
  Spend(time);
}

WaitEnd Block(Wait wait, uint32_t files) {
  const bool may_be_for_signalfd =
      wait.kind == Wait::Kind::kAnyChange || wait.kind == Wait::Kind::kNews;
  if (ThisProcess().has_signalfd && may_be_for_signalfd) wait.awaited_signals = ~SignalSet{0};
  const bool has_failed =
      Ask({.kind = RequestKind::kWait, .wait = wait, .count = static_cast<int32_t>(files)}) != 0;
  const scheduler::Wakeup why = ThisSlot().why;
  ThisThread().made_progress = false;
  FireDueTimers();
  if (has_failed) return WaitEnd::kFailedByARule;
  if (why == scheduler::Wakeup::kNews) return WaitEnd::kNews;
  return why == scheduler::Wakeup::kFutex ? WaitEnd::kWoken : WaitEnd::kLookAgain;
}

// A spin uses processor time, so it ends when a timer of that is due.
void AwaitChangeInSpin(SignalSet mask) {
  const Time start = Now();
  const Time timer = ThisProcess().next_processor_timer;
  const Time deadline = timer == kNever ? kNever : After(start, timer - ThisProcess().cpu_time);
  Block({.kind = Wait::Kind::kSpin, .deadline = deadline, .unblocked_signals = ~mask});
  CountCpuTime(Now() - start);
  FireDueTimers();
}

WaitEnd BlockUnlessSignalled(Wait wait, SignalSet mask, uint32_t files) {
  wait.unblocked_signals = ~mask;
  if (SignalToTake(mask) != 0) return WaitEnd::kSignalled;
  if (Now() >= wait.deadline) return WaitEnd::kTimedOut;
  wait.is_interruptible = CanBeInterruptedInPassing(wait.call, mask) ? 1 : 0;
  const WaitEnd end = Block(wait, files);
  return end == WaitEnd::kNews ? WaitEnd::kLookAgain : end;
}

void SetSubject(std::string_view subject) {
  auto& out = ThisSlot().subject;
  const size_t size = std::min(subject.size(), out.size() - 1);
  std::copy_n(subject.data(), size, out.data());
  out[size] = '\0';
}

void ReportEscape(channel::Escape escape, std::string_view subject) {
  SetSubject(subject);
  Ask({.kind = RequestKind::kEscape, .escape = escape});
}

}  // namespace simverbs::trap
