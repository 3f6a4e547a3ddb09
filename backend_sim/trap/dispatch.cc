// Where every system call of the program arrives.
#include <signal.h>

#include <algorithm>
#include <chrono>
#include <string_view>

#include "call.h"
#include "signals.h"
#include "turns.h"

namespace simverbs::trap {
namespace {

constexpr Duration kCallTime = std::chrono::microseconds(1);
constexpr int kSyscallUserDispatch = 2;  // In si_code.
constexpr greg_t kSyscallInstructionBytes = 2;

// The calls that block in ways which we do not model. Empty for any other.
std::string_view UncontrolledNameOf(long number) {
  switch (number) {
    case SYS_io_uring_setup:
    case SYS_io_uring_enter: return "io_uring";
    case SYS_io_getevents:
    case SYS_io_pgetevents: return "asynchronous I/O";
    case SYS_semop:
    case SYS_semtimedop: return "System V semaphores";
    case SYS_msgsnd:
    case SYS_msgrcv: return "System V message queues";
    case SYS_mq_timedsend:
    case SYS_mq_timedreceive: return "POSIX message queues";
    case SYS_userfaultfd: return "userfaultfd";
    case SYS_perf_event_open: return "performance counters";
    default: return "";
  }
}

long PerformUncontrolled(const Call& call, std::string_view name) {
  ReportEscape(wire::Escape::kUncontrolledCall, name);
  Ask({RequestKind::kDetach});
  const long result = call.Forward();
  Ask({RequestKind::kYield});
  return result;
}

// What a call costs is known only afterwards. So this point is at the first call since the last one
// that cost anything, other than those by which a program gets memory or reads the time.
void PassPointBefore(const Call& call) {
  constexpr long kPassedOver[] = {SYS_brk,         SYS_mmap,          SYS_munmap,
                                  SYS_mremap,      SYS_mprotect,      SYS_madvise,
                                  SYS_sched_yield, SYS_clock_gettime, SYS_rt_sigprocmask};
  ThreadState& thread = ThisThread();
  if (thread.is_in_verb || thread.is_before_call ||
      std::ranges::count(kPassedOver, call.number) != 0)
    return;
  thread.is_before_call = true;
  if (IsSwitchDue(Point::kBeforeCall)) MakeSwitch(Point::kBeforeCall);
}

long Perform(Call& call) {
  if (call.number == kSpendCall) {
    call.cost = Call::Cost::kFree;
    Spend(Duration(call.arguments[0]));
    return 0;
  }
  if (call.number == kSwitchCall) {
    call.cost = Call::Cost::kFree;
    MakeSwitch(call.Get<Point>(0));
    return 0;
  }
  PassPointBefore(call);
  for (const auto perform :
       {PerformTransferCall, PerformClockCall, PerformPollCall, PerformFutexCall, PerformMemoryCall,
        PerformSignalCall, PerformDescriptorCall, PerformPathCall, PerformSocketCall,
        PerformIdentityCall, PerformTimerCall, PerformChanceCall, PerformProcessCall,
        PerformExecCall}) {
    if (const Result result = perform(call)) return *result;
  }
  if (const std::string_view name = UncontrolledNameOf(call.number); !name.empty())
    return PerformUncontrolled(call, name);
  call.cost = Call::Cost::kFree;
  return call.Forward();
}

void Charge(const Call& call, long result) {
  if (ThisThread().is_in_verb) return;
  switch (call.cost) {
    case Call::Cost::kFree: return;
    case Call::Cost::kEmptyPoll: return SpendOnEmptyPoll();
    case Call::Cost::kClockReading: return SpendOnClockReading();
    case Call::Cost::kCall:
      if (result == -EAGAIN) return SpendOnEmptyPoll();
      if (result >= 0) NoteProgress();
      ThisThread().is_before_call = false;
      if (IsSwitchDue(Point::kAfterCall)) MakeSwitch(Point::kAfterCall);
      return Spend(kCallTime);
  }
}

}  // namespace

void OnSystemCall(int signal, siginfo_t* info, void* raw_context) {
  auto& context = *static_cast<ucontext_t*>(raw_context);
  if (info->si_code != kSyscallUserDispatch) return PassToProgram(signal, info, context);
  EnterFrom(context);
  greg_t* registers = context.uc_mcontext.gregs;
  Call call{registers[REG_RAX],
            {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX], registers[REG_R10],
             registers[REG_R8], registers[REG_R9]},
            context};
  const long result = Perform(call);
  if (result == kInterrupted && RestartsCalls(SignalToTake(MaskIn(context)))) {
    registers[REG_RIP] -= kSyscallInstructionBytes;
    return;
  }
  registers[REG_RAX] = result == kInterrupted ? -EINTR : result;
  // The signal must be taken by this thread, before another has a turn.
  if (result != kInterrupted && result != -EINTR) Charge(call, result);
}

}  // namespace simverbs::trap
