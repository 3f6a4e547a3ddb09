// Notes where a process was when a fault killed it, whatever handlers it has.
//
// Our handler stands in front of the program's action for each fatal signal, and the program sees
// only its own. Where that is the default, the process is about to die. Where it is a handler, that
// may well recover, as a JVM's does; the process has crashed only if it exits from inside it.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <span>
#include <string_view>
#include <utility>

#include "crashes/fault_stack.h"
#include "crashes/notes.h"
#include "libc/next.h"
#include "verbs/gpu_memory.h"
#include "verbs/session.h"

namespace simverbs::preload {
namespace {

constexpr int kFatalSignals[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
// A program that handles one of these has not crashed, even if it then exits.
constexpr int kFatalByDefault[] = {SIGSYS, SIGTRAP, SIGXCPU, SIGXFSZ};

// What glibc keeps for a debugger before it aborts.
struct AbortMessage {
  unsigned size;
  char first_letter;
};

bool watching = false;
AbortMessage** abort_message = nullptr;
// Our handler runs here when the main thread has overflowed its stack.
alignas(16) std::array<char, size_t{256} * 1024> spare_stack;
uintptr_t top_of_stack = 0;
// That of the thread whose handler has given up. It may send the signal on to the whole process,
// and so to another thread.
constinit FaultStack stack_that_gave_up;
std::array<struct sigaction, NSIG> programs_actions;
// The signal whose handler this thread has entered, and has not returned from. It may have jumped.
thread_local int being_handled [[gnu::tls_model("initial-exec")]] = 0;
thread_local bool has_touched_gpu [[gnu::tls_model("initial-exec")]] = false;

void OnFatalSignal(int number, siginfo_t* info, void* context);

struct StackWalk {
  FaultStack stack;
  size_t seen = 0;
  bool past_handler = false;
};

_Unwind_Reason_Code VisitFrame(_Unwind_Context* frame, void* data) {
  constexpr size_t kMostFramesSeen = 256;
  auto& [stack, seen, past_handler] = *static_cast<StackWalk*>(data);
  int was_interrupted = 0;
  const uintptr_t address = _Unwind_GetIPInfo(frame, &was_interrupted);
  if (_Unwind_GetRegionStart(frame) == reinterpret_cast<uintptr_t>(&OnFatalSignal)) {
    stack.has_handler = past_handler = true;
    stack.depth = 0;
    return _URC_NO_REASON;
  }
  // Between the handler and the interrupted frame lies the kernel's way back.
  if (was_interrupted != 0 && std::exchange(past_handler, false)) {
    stack.depth = 0;
    stack.stack_pointer = _Unwind_GetCFA(frame);
  }
  // A return address lies just past its call.
  if (stack.depth < stack.addresses.size())
    stack.addresses[stack.depth++] = address - (was_interrupted != 0 ? 0 : 1);
  return ++seen < kMostFramesSeen ? _URC_NO_REASON : _URC_END_OF_STACK;
}

bool IsFatalOnlyByDefault(int number) { return std::ranges::count(kFatalByDefault, number) != 0; }

bool IsOurs(const struct sigaction& action) { return action.sa_sigaction == OnFatalSignal; }

// Puts our handler in front of the action that the kernel has now.
void Interpose(int number) {
  struct sigaction action {};
  SIMVERBS_NEXT(sigaction)(number, nullptr, &action);
  if (IsOurs(action) || action.sa_handler == SIG_IGN) return;
  if (action.sa_handler != SIG_DFL && IsFatalOnlyByDefault(number)) return;
  programs_actions[number] = action;
  if (action.sa_handler == SIG_DFL) action.sa_flags = SA_ONSTACK;
  action.sa_flags = (action.sa_flags | SA_SIGINFO) & ~SA_RESETHAND;
  action.sa_sigaction = OnFatalSignal;
  SIMVERBS_NEXT(sigaction)(number, &action, nullptr);
}

// Makes a call that reads or changes a signal's action, with the program's own in place meanwhile.
template <typename Call>
auto WithProgramsAction(int number, Call call) {
  const bool is_fatal =
      std::ranges::count(kFatalSignals, number) != 0 || IsFatalOnlyByDefault(number);
  if (!watching || !is_fatal || SharesParentsMemory()) return call();
  struct sigaction present {};
  SIMVERBS_NEXT(sigaction)(number, nullptr, &present);
  if (IsOurs(present)) SIMVERBS_NEXT(sigaction)(number, &programs_actions[number], nullptr);
  const auto result = call();
  Interpose(number);
  if (number == being_handled && programs_actions[number].sa_handler == SIG_DFL)
    stack_that_gave_up = FaultStack::Take();
  return result;
}

// Such as "free(): invalid pointer". An assertion's is without its file and line.
std::string_view WhyLibcAborted() {
  constexpr size_t kLongest = 200;
  if (abort_message == nullptr || *abort_message == nullptr) return {};
  std::string_view text = &(*abort_message)->first_letter;
  if (const size_t start = text.find(": Assertion `"); start != std::string_view::npos)
    text.remove_prefix(start + 2);
  text = text.substr(0, kLongest);
  return text.substr(0, text.find_last_not_of(".\n") + 1);
}

// Only a stack that cannot grow faults between its top and the stack pointer.
bool IsOverflow(const siginfo_t& info, const FaultStack& stack) {
  constexpr uintptr_t kProbedBelow = uintptr_t{64} * 1024;
  constexpr uintptr_t kLargestFrame = uintptr_t{1024} * 1024;
  const auto address = reinterpret_cast<uintptr_t>(info.si_addr);
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return info.si_signo == SIGSEGV && info.si_code > 0 && address < top_of_stack &&
         here - reinterpret_cast<uintptr_t>(spare_stack.data()) < spare_stack.size() &&
         address + kProbedBelow - stack.stack_pointer < kProbedBelow + kLargestFrame;
}

void NoteDeathBy(int number, const siginfo_t& info) {
  const bool is_sent_on = info.si_code == SI_USER && being_handled == 0 &&
                          stack_that_gave_up.has_handler && info.si_pid == getpid();
  const FaultStack stack = is_sent_on ? stack_that_gave_up : FaultStack::Take();
  const bool is_overflow = IsOverflow(info, stack);
  NoteOwnDeath(number,
               {.witness = is_overflow || IsFatalOnlyByDefault(number)
                               ? channel::DeathWitness::kItselfForItsParent
                               : channel::DeathWitness::kItself,
                .message = WhyLibcAborted(),
                .touched_gpu = has_touched_gpu,
                .overflowed_stack = is_overflow},
               stack.frames());
}

void OnFatalSignal(int number, siginfo_t* info, void* context) {
  const struct sigaction action = programs_actions[number];
  // A handler may raise the signal again, and that one has no address.
  if (number == SIGSEGV && info->si_code > 0)
    has_touched_gpu = IsGpuAddress(reinterpret_cast<uintptr_t>(info->si_addr));
  if (action.sa_handler == SIG_DFL) {
    NoteDeathBy(number, *info);
    SIMVERBS_NEXT(sigaction)(number, &action, nullptr);
    raise(number);
    return;
  }
  const int outer = std::exchange(being_handled, number);
  if ((action.sa_flags & SA_RESETHAND) != 0) signal(number, SIG_DFL);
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
  const FaultStack stack = FaultStack::Take();
  if (!stack.has_handler) return;
  NoteOwnDeath(number,
               {.witness = channel::DeathWitness::kItsHandler,
                .message = WhyLibcAborted(),
                .touched_gpu = has_touched_gpu},
               stack.frames());
}

// A child that a handler forks, say to run a debugger, has not crashed.
void ForgetHandlerInChild() { being_handled = 0; }

// A runtime that wants a stack of its own puts that in place of this.
void OfferSpareStack() {
  top_of_stack = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  stack_t present{};
  const stack_t spare{.ss_sp = spare_stack.data(), .ss_flags = 0, .ss_size = spare_stack.size()};
  if (sigaltstack(nullptr, &present) == 0 && present.ss_flags == SS_DISABLE)
    sigaltstack(&spare, nullptr);
}

[[gnu::constructor]] void WatchForCrashes() {
  // Our copy of the unwinder sets itself up on its first use. A handler must not do that, and it
  // aborts if the program's copy reaches one of our frames first, as when a thread is cancelled.
  FaultStack::Take();
  if (!NotesCrashes()) return;
  FindAllNext();
  abort_message = static_cast<AbortMessage**>(dlsym(RTLD_DEFAULT, "__abort_msg"));
  OfferSpareStack();
  pthread_atfork(nullptr, nullptr, ForgetHandlerInChild);
  for (const int number : kFatalSignals) Interpose(number);
  for (const int number : kFatalByDefault) Interpose(number);
  watching = true;
}

}  // namespace

FaultStack FaultStack::Take() {
  StackWalk walk;
  _Unwind_Backtrace(VisitFrame, &walk);
  return walk.stack;
}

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
