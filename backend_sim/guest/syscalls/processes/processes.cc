// The beginnings and ends of threads and processes, and waiting for children.
#include <asm/prctl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cstring>

#include "syscalls/handlers.h"
#include "syscalls/machine/processors.h"
#include "syscalls/processes/identity.h"
#include "syscalls/processes/mappings.h"
#include "syscalls/processes/signals.h"
#include "syscalls/time/timers.h"
#include "turns/turns.h"
#include "x86_64/spins.h"

namespace simverbs::trap {
namespace {

void BeginLife(channel::ThreadSlot& slot) {
  Attach(slot);
  AwaitTurn();
  UpdateRseqArea();
}

void StartOnNewStack(void* argument) {
  auto& slot = *static_cast<channel::ThreadSlot*>(argument);
  auto* context = reinterpret_cast<ucontext_t*>(slot.context);
  BeginLife(slot);
  simverbs_resume(context);
}

// The child starts on its own handler stack, with a copy of the program's registers as they were at
// the call.
long CloneOntoStack(const Call& call, channel::ThreadSlot& slot, long flags) {
  const stack_t stack = StateOf(slot).handler_stack = TakeHandlerStack();
  if (stack.ss_sp == nullptr) return -ENOMEM;
  ucontext_t& context =
      CopyContextTo(reinterpret_cast<uintptr_t>(stack.ss_sp) + stack.ss_size, call.context);
  context.uc_mcontext.gregs[REG_RSP] = call.arguments[1];
  context.uc_mcontext.gregs[REG_RAX] = 0;
  context.uc_stack = stack;
  slot.context = reinterpret_cast<uintptr_t>(&context);
  const long result = simverbs_clone(flags, &context, call.arguments[2], call.arguments[3],
                                     call.arguments[4], StartOnNewStack, &slot);
  if (result < 0 || (flags & CLONE_VM) == 0) ReturnHandlerStack(stack);
  return result;
}

void PrepareProcess(channel::ProcessSlot& child, long flags) {
  child.parent_id =
      (flags & CLONE_PARENT) != 0 ? ThisProcessSlot().parent_id : ThisProcessSlot().id;
  child.ignored_signals = ThisProcessSlot().ignored_signals;
  child.host = ThisProcessSlot().host;
  child.host_in_outages = ThisProcessSlot().host_in_outages;
  child.debugger = child.parent_death_signal = 0;
  ProcessState& state = StateOf(child) = ThisProcess();
  if ((flags & CLONE_VM) == 0) state.address_space = ++ThisRun().address_spaces;
  state.last_mapping = {};
  state.cpu_time = {};
  state.start_time = Now();
  DisarmTimers(child);
}

void PrepareThread(channel::ThreadSlot& slot, uint32_t process, const Call& call) {
  slot.state = channel::ThreadSlot::State::kAsking;
  slot.process = process;
  slot.context = ThisSlot().context;
  slot.is_in_exec = slot.writes_output = false;
  std::memset(slot.trap_state, 0, offsetof(ThreadState, paths));
  ThreadState& state = StateOf(slot);
  state.random = sim::Random(ThisThread().random.Next(), sim::Stream::kProgram, 0);
  state.affinity = ThisThread().affinity;
  state.shadow_mask = ThisThread().shadow_mask;
  state.handler_stack = ThisThread().handler_stack;
  if ((call.arguments[0] & CLONE_VM) == 0) state.rseq_area = ThisThread().rseq_area;
  if ((call.arguments[0] & (CLONE_VM | CLONE_VFORK)) != CLONE_VM)
    state.alternate_stack = ThisThread().alternate_stack;
  if ((call.arguments[0] & CLONE_CHILD_CLEARTID) != 0) state.clear_on_exit = call.Get<uintptr_t>(3);
}

// The parent of a vfork cannot wait in the kernel, where it would keep the turn. It takes no signal
// meanwhile.
void AwaitExecOrEnd(channel::ProcessSlot& child) {
  const int id = child.id;
  const uint32_t programs = ThisProcess().programs_started;
  const auto has_left = [&] {
    return !child.in_use || child.id != id || StateOf(child).programs_started != programs;
  };
  while (!has_left()) Block({.kind = Wait::Kind::kChild, .unblocked_signals = 0});
}

long CloneWithArguments(const Call& call) {
  long flags = call.arguments[0] & ~long{CLONE_VFORK};
  const bool has_stack = call.arguments[1] != 0;
  // A child on its parent's stack would overwrite this handler's frame. POSIX lets vfork copy.
  if (!has_stack) flags &= ~long{CLONE_VM};

  channel::ThreadSlot* slot = turns->has_ids_left() ? turns->NewThread() : nullptr;
  if (slot == nullptr) return -EAGAIN;
  const bool is_thread = (flags & CLONE_THREAD) != 0;
  channel::ProcessSlot* process = is_thread ? &ThisProcessSlot() : turns->NewProcess();
  long real_id = -EAGAIN;
  if (process != nullptr) {
    if (!is_thread) PrepareProcess(*process, flags);
    PrepareThread(*slot, static_cast<uint32_t>(process - turns->processes.data()), call);
    real_id = has_stack ? CloneOntoStack(call, *slot, flags)
                        : Kernel(SYS_clone, flags, 0, call.arguments[2], call.arguments[3],
                                 call.arguments[4]);
  }
  if (real_id == 0) {
    BeginLife(*slot);
    return 0;
  }
  if (real_id < 0) {
    slot->in_use = false;
    if (!is_thread && process != nullptr) process->in_use = false;
    return real_id;
  }

  slot->real_id = static_cast<int>(real_id);
  const int id = slot->id = turns->NewId(slot->real_id);
  if (!is_thread) {
    process->id = id;
    process->real_id = slot->real_id;
  }
  const stack_t childs_stack = StateOf(*slot).handler_stack;
  Ask({.kind = RequestKind::kStartThread, .thread = IndexOf(*slot)});
  if ((call.arguments[0] & CLONE_VFORK) == 0 || is_thread) return id;
  if (process->id == id) AwaitExecOrEnd(*process);
  if ((flags & CLONE_VM) != 0) ReturnHandlerStack(childs_stack);
  return id;
}

// `options` is the index of that argument. `reap` makes the call, and gives 0 if no child is ready.
long AwaitChild(Call& call, size_t options, auto reap) {
  // A traced thread stops without any turn, so this wait is short.
  if (ThisThread().tracees != 0) return reap();
  const bool may_wait = (call.arguments[options] & WNOHANG) == 0;
  call.arguments[options] |= WNOHANG;
  while (true) {
    const long result = reap();
    if (result != 0) return result;
    if (!may_wait) {
      call.cost = Cost::kEmptyPoll;
      return 0;
    }
    if (BlockUnlessSignalled({Wait::Kind::kChild}, MaskIn(call.context)) == WaitEnd::kSignalled)
      return kInterrupted;
  }
}

}  // namespace

long sys::Clone(Call& call) { return CloneWithArguments(call); }

long sys::Fork(Call& call) {
  call.arguments = {call.number == SYS_vfork ? CLONE_VFORK | SIGCHLD : SIGCHLD};
  return CloneWithArguments(call);
}

long sys::SetTidAddress(Call& call) {
  ThisThread().clear_on_exit = call.Get<uintptr_t>(0);
  return call.Forward();
}

// simverbs-run waits until the kernel has cleared the thread's id, and then wakes its joiner.
long sys::ExitThread(Call& call) {
  StopTicks();
  channel::Request request{RequestKind::kEndThread};
  if (const uintptr_t address = ThisThread().clear_on_exit) {
    request.wait.futex = KeyOf(address, false);
    request.count = 1;
  }
  // The stack of a process's first thread may be one that its parent takes back.
  if (ThisSlot().id != ThisProcessSlot().id) ReturnHandlerStack(ThisThread().handler_stack);
  Tell(request);
  return call.Forward();
}

long sys::Wait4(Call& call) {
  const long child = AwaitChild(call, 2, [&] { return call.Forward(); });
  if (child <= 0) return child;
  if (auto* usage = call.Get<rusage*>(3)) *usage = {};
  return ShownId(static_cast<int>(child));
}

long sys::Waitid(Call& call) {
  if (call.Get<int>(0) == P_PID || call.Get<int>(0) == P_PGID)
    call.Set(1, RealId(call.Get<int>(1)));
  siginfo_t unwanted;
  if (call.arguments[2] == 0) call.Set(2, &unwanted);
  auto& info = *call.Get<siginfo_t*>(2);
  const long child = AwaitChild(call, 3, [&]() -> long {
    const long error = call.Forward();
    return error != 0 ? error : info.si_pid;
  });
  if (child <= 0) return child;
  if (auto* usage = call.Get<rusage*>(4)) *usage = {};
  TranslateSignalInfo(info);
  return 0;
}

// LeakSanitizer traces the threads of its own process, to read their registers.
long sys::Ptrace(Call& call) {
  const int operation = call.Get<int>(0);
  if (operation == PTRACE_TRACEME) return -EPERM;
  const long result = call.Forward();
  if (result == 0 && (operation == PTRACE_ATTACH || operation == PTRACE_SEIZE))
    ++ThisThread().tracees;
  if (result == 0 && operation == PTRACE_DETACH) --ThisThread().tracees;
  return result;
}

long sys::Prctl(Call& call) {
  switch (call.Get<int>(0)) {
    case PR_SET_SYSCALL_USER_DISPATCH:
    case PR_SET_TSC: return -EINVAL;
    case PR_SET_PTRACER:
      if (call.Get<int>(1) > 0) call.Set(1, RealId(call.Get<int>(1)));
      break;
    case PR_SET_PDEATHSIG: ThisProcessSlot().parent_death_signal = call.Get<int>(1); break;
    case PR_SET_CHILD_SUBREAPER: turns->has_subreaper = 1; break;
    default: break;
  }
  return call.Forward();
}

long sys::ArchPrctl(Call& call) {
  return call.Get<int>(0) == ARCH_SET_GS ? -EPERM : call.Forward();
}

}  // namespace simverbs::trap
