// Notes where a process was when a fault killed it, whatever handlers it has.
//
// Our handler stands in front of the program's action for each fatal signal, and the program sees
// only its own. Where that is the default, the process is about to die. Where it is a handler, that
// may well recover, as a JVM's does; the process has crashed only if it exits from inside it.
#include <pthread.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <span>
#include <utility>

#include "crashes/notes.h"
#include "gpu_memory.h"
#include "libc/next.h"
#include "session.h"

namespace simverbs::preload {
namespace {

constexpr int kFatalSignals[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};

bool watching = false;
std::array<struct sigaction, NSIG> programs_actions;
// The signal whose handler this thread has entered, and has not returned from. It may have jumped.
thread_local int being_handled [[gnu::tls_model("initial-exec")]] = 0;
thread_local bool has_touched_gpu [[gnu::tls_model("initial-exec")]] = false;

void OnFatalSignal(int number, siginfo_t* info, void* context);

// The frames that the first of the fatal signals in progress interrupted.
struct FaultStack {
  FaultStack() { _Unwind_Backtrace(Visit, this); }

  static _Unwind_Reason_Code Visit(_Unwind_Context* frame, void* data) {
    constexpr size_t kMostFramesSeen = 256;
    auto& stack = *static_cast<FaultStack*>(data);
    int was_interrupted = 0;
    const uintptr_t address = _Unwind_GetIPInfo(frame, &was_interrupted);
    if (_Unwind_GetRegionStart(frame) == reinterpret_cast<uintptr_t>(&OnFatalSignal)) {
      stack.has_handler = stack.past_handler = true;
      stack.depth = 0;
      return _URC_NO_REASON;
    }
    // Between the handler and the interrupted frame lies the kernel's way back.
    if (was_interrupted != 0 && std::exchange(stack.past_handler, false)) stack.depth = 0;
    // A return address lies just past its call.
    if (stack.depth < stack.addresses.size())
      stack.addresses[stack.depth++] = address - (was_interrupted != 0 ? 0 : 1);
    return ++stack.seen < kMostFramesSeen ? _URC_NO_REASON : _URC_END_OF_STACK;
  }

  std::span<const uintptr_t> frames() const { return std::span(addresses).first(depth); }

  std::array<uintptr_t, 24> addresses{};
  size_t depth = 0;
  size_t seen = 0;
  bool has_handler = false;
  bool past_handler = false;
};

bool IsOurs(const struct sigaction& action) { return action.sa_sigaction == OnFatalSignal; }

// Puts our handler in front of the action that the kernel has now.
void Interpose(int number) {
  struct sigaction action {};
  SIMVERBS_NEXT(sigaction)(number, nullptr, &action);
  if (IsOurs(action) || action.sa_handler == SIG_IGN) return;
  programs_actions[number] = action;
  if (action.sa_handler == SIG_DFL) action.sa_flags = SA_ONSTACK;
  action.sa_flags = (action.sa_flags | SA_SIGINFO) & ~SA_RESETHAND;
  action.sa_sigaction = OnFatalSignal;
  SIMVERBS_NEXT(sigaction)(number, &action, nullptr);
}

// Makes a call that reads or changes a signal's action, with the program's own in place meanwhile.
template <typename Call>
auto WithProgramsAction(int number, Call call) {
  if (!watching || std::ranges::count(kFatalSignals, number) == 0 || SharesParentsMemory())
    return call();
  struct sigaction present {};
  SIMVERBS_NEXT(sigaction)(number, nullptr, &present);
  if (IsOurs(present)) SIMVERBS_NEXT(sigaction)(number, &programs_actions[number], nullptr);
  const auto result = call();
  Interpose(number);
  return result;
}

void OnFatalSignal(int number, siginfo_t* info, void* context) {
  const struct sigaction action = programs_actions[number];
  // A handler may raise the signal again, and that one has no address.
  if (number == SIGSEGV && info->si_code > 0)
    has_touched_gpu = IsGpuAddress(reinterpret_cast<uintptr_t>(info->si_addr));
  if (action.sa_handler == SIG_DFL) {
    NoteDeath(wire::DeathWitness::kItself, number, getpid(), FaultStack().frames(),
              has_touched_gpu);
    SIMVERBS_NEXT(sigaction)(number, &action, nullptr);
    raise(number);
    return;
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) signal(number, SIG_DFL);
  const int outer = std::exchange(being_handled, number);
  if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(number, info, context);
  } else {
    action.sa_handler(number);
  }
  being_handled = outer;
}

void NoteExitFromHandler() {
  const int number = std::exchange(being_handled, 0);
  if (number == 0) return;
  if (const FaultStack stack; stack.has_handler)
    NoteDeath(wire::DeathWitness::kItsHandler, number, getpid(), stack.frames(), has_touched_gpu);
}

// A child that a handler forks, say to run a debugger, has not crashed.
void ForgetHandlerInChild() { being_handled = 0; }

[[gnu::constructor]] void WatchForCrashes() {
  if (!NotesCrashes()) return;
  FindAllNext();
  // The unwinder sets itself up on its first use, which a handler must not do.
  const FaultStack first_use;
  pthread_atfork(nullptr, nullptr, ForgetHandlerInChild);
  for (const int number : kFatalSignals) Interpose(number);
  watching = true;
}

}  // namespace
}  // namespace simverbs::preload

using simverbs::preload::NoteExitFromHandler;
using simverbs::preload::WithProgramsAction;

extern "C" {

int sigaction(int number, const struct sigaction* action, struct sigaction* old) noexcept {
  return WithProgramsAction(number, [&] { return SIMVERBS_NEXT(sigaction)(number, action, old); });
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
  return WithProgramsAction(number, [&] { return SIMVERBS_NEXT(signal)(number, handler); });
}

sighandler_t sysv_signal(int number, sighandler_t handler) noexcept {
  return WithProgramsAction(number, [&] { return SIMVERBS_NEXT(sysv_signal)(number, handler); });
}

SIMVERBS_ALIAS(__sigaction, sigaction);
SIMVERBS_ALIAS(bsd_signal, signal);
SIMVERBS_ALIAS(ssignal, signal);
SIMVERBS_ALIAS(__sysv_signal, sysv_signal);

void exit(int status) noexcept {
  NoteExitFromHandler();
  SIMVERBS_NEXT(exit)(status);
  __builtin_unreachable();
}

void quick_exit(int status) noexcept {
  NoteExitFromHandler();
  SIMVERBS_NEXT(quick_exit)(status);
  __builtin_unreachable();
}

void _exit(int status) {
  NoteExitFromHandler();
  SIMVERBS_NEXT(_exit)(status);
  __builtin_unreachable();
}

SIMVERBS_ALIAS(_Exit, _exit);

}  // extern "C"
