// Stacks and signal frames.
//
// A system call must use none of its caller's stack, which may be a fiber's or a goroutine's. So
// each thread has a stack of ours, which is its real alternate signal stack, and the kernel starts
// every handler there. For a handler of the program's, we then build the frame that Linux would
// have built, on the stack that Linux would have used.
#pragma once

#include <signal.h>
#include <ucontext.h>

#include <cstdint>

#include "turns/state.h"

namespace simverbs::trap {

// The signals that will be blocked when the program goes on from `context`.
inline SignalSet& MaskIn(ucontext_t& context) {
  return reinterpret_cast<SignalSet&>(context.uc_sigmask);
}

inline uintptr_t StackPointerIn(const ucontext_t& context) {
  return context.uc_mcontext.gregs[REG_RSP];
}

// The bytes in which the kernel has saved the floating-point and vector registers.
std::string_view VectorStateIn(const ucontext_t& context);

// Its address is null if there is no memory for one.
stack_t TakeHandlerStack();
// Another thread may get it as soon as this one has given up its turn.
void ReturnHandlerStack(const stack_t& stack);

// Copies `context` to the top of a stack, for simverbs_resume. The stack may go on below the copy.
ucontext_t& CopyContextTo(uintptr_t top, const ucontext_t& context);

// Changes `context` so that it goes on in the handler of `action`, with a frame below `top`, or
// below the program's stack pointer if that is 0. Returns the frame's context, to which the handler
// will return; or null if there is no room.
ucontext_t* PushSignalFrame(ucontext_t& context, uintptr_t top, const Action& action,
                            const siginfo_t& info);

}  // namespace simverbs::trap
