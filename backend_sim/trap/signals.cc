#include "signals.h"

#include <bit>
#include <ctime>

#include "call.h"
#include "clocks.h"
#include "identity.h"
#include "spins.h"
#include "turns.h"

namespace simverbs::trap {
namespace {

using Handler = void (*)(int, siginfo_t*, void*);

constexpr uint64_t kHasRestorer = 0x04000000;
constexpr SignalSet kAllSignals = ~SignalSet{0};
constexpr SignalSet kIgnoredByDefault =
    SetOf(SIGCHLD) | SetOf(SIGCONT) | SetOf(SIGURG) | SetOf(SIGWINCH);
constexpr uintptr_t kDefault = 0;
constexpr uintptr_t kIgnore = 1;
constexpr timespec kNoWait{};

bool IsOwn(int signal) { return (SetOf(signal) & kOwnSignals) != 0; }

long SetAction(int signal, const Action& action) {
  return Kernel(SYS_rt_sigaction, signal, &action, nullptr, sizeof(SignalSet));
}

// The kernel calls this in place of each of the program's handlers.
void RunProgramsHandler(int signal, siginfo_t* info, void* raw_context) {
  auto& context = *static_cast<ucontext_t*>(raw_context);
  StopStepping(context);
  Action& action = ThisProcess().actions[signal];
  const auto handler = reinterpret_cast<Handler>(action.handler);
  if ((action.flags & SA_RESETHAND) != 0) action.handler = kDefault;
  MendSignalInfo(*info);
  handler(signal, info, raw_context);
  MaskIn(context) &= ~kOwnSignals;
}

Handler OwnHandlerOf(int signal) {
  switch (signal) {
    case SIGSYS: return OnSystemCall;
    case SIGSEGV: return OnSegmentationFault;
    case SIGTRAP: return OnStep;
    default: return OnTick;
  }
}

// Gives the kernel what goes with the program's action.
long Install(int signal, Action action) {
  if (IsOwn(signal)) {
    // A handler for a stack overflow needs its own stack, and so must ours in front of it.
    const uint64_t on_stack = signal == SIGSEGV ? action.flags & SA_ONSTACK : 0;
    action = {reinterpret_cast<uintptr_t>(OwnHandlerOf(signal)), on_stack, nullptr, kAllSignals};
  } else if (action.handler != kDefault && action.handler != kIgnore) {
    action.handler = reinterpret_cast<uintptr_t>(RunProgramsHandler);
    action.mask &= ~kOwnSignals;
  }
  action.flags |= SA_SIGINFO | kHasRestorer;
  action.restorer = __restore_rt;
  return SetAction(signal, action);
}

long ChangeAction(const Call& call) {
  const int signal = call.Get<int>(0);
  if (signal < 1 || signal >= NSIG) return -EINVAL;
  Action& action = ThisProcess().actions[signal];
  const Action before = action;
  if (const auto* wanted = call.Get<const Action*>(1)) {
    if (const long error = Install(signal, *wanted)) return error;
    action = *wanted;
  }
  if (auto* out = call.Get<Action*>(2)) *out = before;
  return 0;
}

long ChangeMask(const Call& call) {
  SignalSet& real = MaskIn(call.context);
  SignalSet& shadow = ThisThread().shadow_mask;
  const SignalSet before = real | shadow;
  if (const auto* given = call.Get<const SignalSet*>(1)) {
    SignalSet mask = *given;
    switch (call.Get<int>(0)) {
      case SIG_BLOCK: mask = before | *given; break;
      case SIG_UNBLOCK: mask = before & ~*given; break;
      case SIG_SETMASK: break;
      default: return -EINVAL;
    }
    real = mask & ~(kOwnSignals | SetOf(SIGKILL) | SetOf(SIGSTOP));
    shadow = mask & kOwnSignals;
  }
  if (auto* out = call.Get<SignalSet*>(2)) *out = before;
  return 0;
}

// The return from our handler puts back the stack that is in the context.
long ChangeAlternateStack(const Call& call) {
  const long result = call.Forward();
  if (result == 0 && call.arguments[0] != 0)
    Kernel(SYS_sigaltstack, nullptr, &call.context.uc_stack);
  return result;
}

SignalSet PendingSignals() {
  SignalSet pending = 0;
  Kernel(SYS_rt_sigpending, &pending, sizeof pending);
  return pending & ~SetOf(kTickSignal);
}

long AwaitHandler(SignalSet mask) {
  while (BlockUnlessSignalled({}, mask) != WaitEnd::kSignalled) continue;
  return TakeSignalsUnder(mask);
}

long AwaitSignal(Call& call) {
  const SignalSet wanted = *call.Get<const SignalSet*>(0) & ~SetOf(kTickSignal);
  const std::optional<Time> deadline = DeadlineAfter(call.Get<const timespec*>(2));
  if (!deadline) return -EINVAL;
  auto* info = call.Get<siginfo_t*>(1);
  while (true) {
    const long signal = Kernel(SYS_rt_sigtimedwait, &wanted, info, &kNoWait, sizeof wanted);
    if (signal > 0 && info != nullptr) MendSignalInfo(*info);
    if (signal != -EAGAIN) return signal;
    const WaitEnd end = BlockUnlessSignalled({.deadline = *deadline}, MaskIn(call.context));
    if (end == WaitEnd::kSignalled) return -EINTR;
    if (end == WaitEnd::kTimedOut) return -EAGAIN;
  }
}

// `target` is real. The call's signal is the argument at `index`.
long SendSignal(Call& call, int target, size_t index) {
  const int signal = call.Get<int>(index);
  // These three act on a process that has no turn, so simverbs-run sends them and awaits the
  // effect.
  const bool acts_at_once = signal == SIGKILL || signal == SIGSTOP || signal == SIGCONT;
  if (acts_at_once) call.Set(index, 0);
  const long result = call.Forward();
  if (result == 0 && signal != 0) AnnounceSignal(target, signal);
  return result;
}

long Kill(Call& call) {
  const int id = call.Get<int>(0);
  // It would reach every process of the user, which a run has no business with.
  if (id == -1) return -EPERM;
  const int target = id == 0 ? -static_cast<int>(Kernel(SYS_getpgid, 0)) : RealId(id);
  call.Set(0, target);
  return SendSignal(call, target, 1);
}

long SendToThread(Call& call) {
  call.Set(0, RealId(call.Get<int>(0)));
  call.Set(1, RealId(call.Get<int>(1)));
  return SendSignal(call, call.Get<int>(0), 2);
}

int ProcessOfPidfd(int fd) {
  int pid = 0;
  ForEachLine(Text<64>("/proc/thread-self/fdinfo/", fd).c_str(), [&](std::string_view line) {
    if (TakePrefix(line, "Pid:")) pid = static_cast<int>(TakeNumber(line));
    return pid == 0;
  });
  return pid;
}

}  // namespace

SignalSet SetMask(SignalSet mask) {
  SignalSet before = 0;
  Kernel(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
  return before;
}

void InstallHandlers() {
  for (int signal = 1; signal < NSIG; ++signal) {
    Action& action = ThisProcess().actions[signal];
    Kernel(SYS_rt_sigaction, signal, nullptr, &action, sizeof(SignalSet));
    if (IsOwn(signal)) Install(signal, action);
  }
}

int SignalToTake(SignalSet mask) {
  for (SignalSet left = PendingSignals() & ~mask; left != 0; left &= left - 1) {
    const int signal = std::countr_zero(left) + 1;
    const SignalSet only = SetOf(signal);
    const uintptr_t handler = ThisProcess().actions[signal].handler;
    if (handler != kIgnore && (handler != kDefault || (only & kIgnoredByDefault) == 0))
      return signal;
    Kernel(SYS_rt_sigtimedwait, &only, nullptr, &kNoWait, sizeof only);
  }
  return 0;
}

bool RestartsCalls(int signal) {
  const Action& action = ThisProcess().actions[signal];
  return action.handler == kDefault || (action.flags & SA_RESTART) != 0;
}

long TakeSignalsUnder(SignalSet mask) {
  mask &= ~kOwnSignals;
  return Kernel(SYS_rt_sigsuspend, &mask, sizeof mask);
}

void PassToProgram(int signal, siginfo_t* info, ucontext_t& context) {
  const Action& action = ThisProcess().actions[signal];
  const bool is_fault = info->si_code > 0;
  if (action.handler == kIgnore && !is_fault) return;
  const bool is_blocked = (ThisThread().shadow_mask & SetOf(signal)) != 0;
  if (action.handler == kDefault || action.handler == kIgnore || (is_fault && is_blocked)) {
    SetAction(signal, {});
    Kernel(SYS_tgkill, ThisProcessSlot().real_id, ThisSlot().real_id, signal);
    return;
  }
  ThreadState& thread = ThisThread();
  const SignalSet shadow = thread.shadow_mask;
  if ((action.flags & SA_NODEFER) == 0) thread.shadow_mask |= SetOf(signal);
  SetMask((MaskIn(context) | action.mask) & ~kOwnSignals);
  RunProgramsHandler(signal, info, &context);
  thread.shadow_mask = shadow;
}

void AnnounceSignal(int target, int signal) {
  Ask({.kind = RequestKind::kSignal, .target = target, .signal = signal});
}

void MendSignalInfo(siginfo_t& info) {
  const bool is_about_child = info.si_signo == SIGCHLD && info.si_code > 0;
  if (is_about_child) info.si_utime = info.si_stime = 0;
  if (is_about_child || info.si_code == SI_USER || info.si_code == SI_TKILL)
    info.si_pid = ShownId(info.si_pid);
}

Result PerformSignalCall(Call& call) {
  switch (call.number) {
    case SYS_rt_sigprocmask: call.cost = Call::Cost::kFree; return ChangeMask(call);
    case SYS_rt_sigaction: call.cost = Call::Cost::kFree; return ChangeAction(call);
    case SYS_sigaltstack: call.cost = Call::Cost::kFree; return ChangeAlternateStack(call);
    case SYS_rt_sigreturn:
      simverbs_resume(reinterpret_cast<ucontext_t*>(call.context.uc_mcontext.gregs[REG_RSP]));
    case SYS_rt_sigpending:
      *call.Get<SignalSet*>(0) = PendingSignals() & MaskIn(call.context);
      return 0;
    case SYS_pause: return AwaitHandler(MaskIn(call.context));
    case SYS_rt_sigsuspend: return AwaitHandler(*call.Get<const SignalSet*>(0));
    case SYS_rt_sigtimedwait: return AwaitSignal(call);
    case SYS_signalfd:
    case SYS_signalfd4: ThisProcess().has_signalfd = true; return call.Forward();
    case SYS_kill:
    case SYS_rt_sigqueueinfo: return Kill(call);
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo: return SendToThread(call);
    case SYS_tkill:
      call.Set(0, RealId(call.Get<int>(0)));
      return SendSignal(call, ThisProcessSlot().real_id, 1);
    case SYS_pidfd_send_signal: return SendSignal(call, ProcessOfPidfd(call.Get<int>(0)), 1);
    default: return std::nullopt;
  }
}

}  // namespace simverbs::trap
