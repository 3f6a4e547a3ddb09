// The beginnings and ends of threads and processes, and waiting for children.
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cstring>

#include "call.h"
#include "identity.h"
#include "mappings.h"
#include "signals.h"
#include "spins.h"
#include "timers.h"
#include "turns.h"

namespace simverbs::trap {
namespace {

// What a child finds on its new stack: the program's registers as they were at the call.
struct Birth {
  wire::ThreadSlot* slot;
  ucontext_t context;
};

void BeginLife(wire::ThreadSlot& slot) {
  Attach(slot);
  AwaitTurn();
}

void StartOnNewStack(void* argument) {
  auto& birth = *static_cast<Birth*>(argument);
  BeginLife(*birth.slot);
  simverbs_resume(&birth.context);
}

uintptr_t AlignDown(uintptr_t address) { return address & ~uintptr_t{63}; }

// The handler's frame is on the parent's stack, so the child gets a copy of it on its own.
long CloneOntoStack(const Call& call, wire::ThreadSlot& slot, long flags) {
  const auto top = call.Get<uintptr_t>(1);
  const auto* vectors = call.context.uc_mcontext.fpregs;
  const size_t vector_bytes =
      reinterpret_cast<const _fpx_sw_bytes*>(&vectors->__glibc_reserved1[12])->extended_size;
  constexpr uintptr_t kRedZoneBytes = 128;
  auto* vectors_copy = reinterpret_cast<fpregset_t>(AlignDown(top - kRedZoneBytes - vector_bytes));
  std::memcpy(vectors_copy, vectors, vector_bytes);

  auto* birth = reinterpret_cast<Birth*>(
      AlignDown(reinterpret_cast<uintptr_t>(vectors_copy) - sizeof(Birth)));
  birth->slot = &slot;
  ucontext_t& context = birth->context;
  std::memcpy(&context, &call.context, offsetof(ucontext_t, uc_sigmask) + sizeof(SignalSet));
  context.uc_mcontext.fpregs = vectors_copy;
  context.uc_mcontext.gregs[REG_RSP] = static_cast<greg_t>(top);
  context.uc_mcontext.gregs[REG_RAX] = 0;
  if ((flags & CLONE_VM) != 0) context.uc_stack = {nullptr, SS_DISABLE, 0};
  slot.context = reinterpret_cast<uintptr_t>(&context);
  return simverbs_clone(flags, birth, call.arguments[2], call.arguments[3], call.arguments[4],
                        StartOnNewStack, birth);
}

void PrepareProcess(wire::ProcessSlot& child, bool shares_memory) {
  child.parent_id = ThisProcessSlot().id;
  child.debugger = child.parent_death_signal = 0;
  ProcessState& state = StateOf(child) = ThisProcess();
  if (!shares_memory) state.address_space = ++ThisRun().address_spaces;
  state.last_mapping = {};
  state.cpu_time = {};
  DisarmTimers(child);
}

void PrepareThread(wire::ThreadSlot& slot, uint32_t process, const Call& call) {
  slot.state = wire::ThreadSlot::State::kAsking;
  slot.process = process;
  slot.context = ThisSlot().context;
  slot.is_in_exec = slot.writes_output = false;
  std::memset(slot.trap_state, 0, offsetof(ThreadState, paths));
  ThreadState& state = StateOf(slot);
  state.random = sim::Random(ThisThread().random.Next(), sim::Stream::kProgram, 0);
  state.affinity = ThisThread().affinity;
  state.shadow_mask = ThisThread().shadow_mask;
  if ((call.arguments[0] & CLONE_CHILD_CLEARTID) != 0) state.clear_on_exit = call.Get<uintptr_t>(3);
}

// The parent of a vfork cannot wait in the kernel, where it would keep the turn. It takes no signal
// meanwhile.
void AwaitExecOrEnd(wire::ProcessSlot& child) {
  const int id = child.id;
  const uint32_t programs = ThisProcess().programs_started;
  const auto has_left = [&] {
    return !child.in_use || child.id != id || StateOf(child).programs_started != programs;
  };
  while (!has_left()) Block({Wait::Kind::kChild});
}

long Clone(const Call& call) {
  long flags = call.arguments[0] & ~long{CLONE_VFORK};
  const bool has_stack = call.arguments[1] != 0;
  // A child on its parent's stack would overwrite this handler's frame. POSIX lets vfork copy.
  if (!has_stack) flags &= ~long{CLONE_VM};

  wire::ThreadSlot* slot = turns->has_ids_left() ? turns->NewThread() : nullptr;
  if (slot == nullptr) return -EAGAIN;
  const bool is_thread = (flags & CLONE_THREAD) != 0;
  wire::ProcessSlot* process = is_thread ? &ThisProcessSlot() : turns->NewProcess();
  long real_id = -EAGAIN;
  if (process != nullptr) {
    if (!is_thread) PrepareProcess(*process, (flags & CLONE_VM) != 0);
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
  Ask({.kind = RequestKind::kStartThread, .thread = IndexOf(*slot)});
  if ((call.arguments[0] & CLONE_VFORK) != 0 && process->id == id) AwaitExecOrEnd(*process);
  return id;
}

long Fork(Call& call, long flags) {
  call.arguments = {flags};
  return Clone(call);
}

// simverbs-run waits until the kernel has cleared the thread's id, and then wakes its joiner.
long EndThread(const Call& call) {
  StopTicks();
  wire::Request request{RequestKind::kEndThread};
  if (const uintptr_t address = ThisThread().clear_on_exit) {
    request.wait.futex = KeyOf(address, false);
    request.count = 1;
  }
  Tell(request);
  return call.Forward();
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
      call.cost = Call::Cost::kEmptyPoll;
      return 0;
    }
    if (BlockUnlessSignalled({Wait::Kind::kChild}, MaskIn(call.context)) == WaitEnd::kSignalled)
      return kInterrupted;
  }
}

long WaitForPid(Call& call) {
  call.Set(0, RealId(call.Get<int>(0)));
  const long child = AwaitChild(call, 2, [&] { return call.Forward(); });
  if (child <= 0) return child;
  if (auto* usage = call.Get<rusage*>(3)) *usage = {};
  return ShownId(static_cast<int>(child));
}

long WaitForId(Call& call) {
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
  MendSignalInfo(info);
  return 0;
}

// LeakSanitizer traces the threads of its own process, to read their registers.
long Trace(Call& call) {
  const int operation = call.Get<int>(0);
  if (operation == PTRACE_TRACEME) return -EPERM;
  call.Set(1, RealId(call.Get<int>(1)));
  const long result = call.Forward();
  if (result == 0 && (operation == PTRACE_ATTACH || operation == PTRACE_SEIZE))
    ++ThisThread().tracees;
  if (result == 0 && operation == PTRACE_DETACH) --ThisThread().tracees;
  return result;
}

long ControlProcess(Call& call) {
  switch (call.Get<int>(0)) {
    case PR_SET_SYSCALL_USER_DISPATCH:
    case PR_SET_TSC: return -EINVAL;
    case PR_SET_PTRACER:
      if (call.Get<int>(1) > 0) call.Set(1, RealId(call.Get<int>(1)));
      break;
    case PR_SET_PDEATHSIG: ThisProcessSlot().parent_death_signal = call.Get<int>(1); break;
    default: break;
  }
  return call.Forward();
}

}  // namespace

Result PerformProcessCall(Call& call) {
  switch (call.number) {
    case SYS_clone: return Clone(call);
    // libc then uses clone, as it must under Docker.
    case SYS_clone3: return -ENOSYS;
    case SYS_fork: return Fork(call, SIGCHLD);
    case SYS_vfork: return Fork(call, CLONE_VFORK | SIGCHLD);
    case SYS_set_tid_address:
      ThisThread().clear_on_exit = call.Get<uintptr_t>(0);
      return call.Forward();
    case SYS_exit: return EndThread(call);
    case SYS_wait4: return WaitForPid(call);
    case SYS_waitid: return WaitForId(call);
    case SYS_ptrace: return Trace(call);
    case SYS_prctl: return ControlProcess(call);
    default: return std::nullopt;
  }
}

}  // namespace simverbs::trap
