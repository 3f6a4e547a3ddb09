#include "x86_64/frames.h"

#include <sys/mman.h>

#include <cstddef>
#include <cstring>
#include <utility>

namespace simverbs::trap {
namespace {

constexpr size_t kHandlerStackBytes = 256 << 10;
constexpr uintptr_t kRedZoneBytes = 128;
// glibc's ucontext_t is longer than the kernel's.
constexpr size_t kKernelContextBytes = offsetof(ucontext_t, uc_sigmask) + sizeof(SignalSet);

// The free stacks of this address space. Each starts with the address of the next.
void* free_stacks = nullptr;

uintptr_t AlignDown(uintptr_t address) { return address & ~uintptr_t{63}; }

}  // namespace

std::string_view VectorStateIn(const ucontext_t& context) {
  const auto* state = context.uc_mcontext.fpregs;
  const auto& layout = *reinterpret_cast<const _fpx_sw_bytes*>(&state->__glibc_reserved1[12]);
  return {reinterpret_cast<const char*>(state),
          layout.magic1 == FP_XSTATE_MAGIC1 ? layout.extended_size : sizeof *state};
}

stack_t TakeHandlerStack() {
  if (free_stacks != nullptr)
    return {std::exchange(free_stacks, *static_cast<void**>(free_stacks)), 0, kHandlerStackBytes};
  const long address = Kernel(SYS_mmap, nullptr, kHandlerStackBytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  return {address < 0 ? nullptr : reinterpret_cast<void*>(address), 0, kHandlerStackBytes};
}

void ReturnHandlerStack(const stack_t& stack) {
  *static_cast<void**>(stack.ss_sp) = std::exchange(free_stacks, stack.ss_sp);
}

// A frame is the context, a siginfo_t, and the vector state.
ucontext_t& CopyContextTo(uintptr_t top, const ucontext_t& context) {
  const std::string_view vectors = VectorStateIn(context);
  const uintptr_t vectors_copy = AlignDown(top - vectors.size());
  std::memcpy(reinterpret_cast<void*>(vectors_copy), vectors.data(), vectors.size());
  auto* copy = reinterpret_cast<ucontext_t*>(
      AlignDown(vectors_copy - sizeof(siginfo_t) - kKernelContextBytes));
  std::memcpy(copy, &context, kKernelContextBytes);
  copy->uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(vectors_copy);
  return *copy;
}

ucontext_t* PushSignalFrame(ucontext_t& context, uintptr_t top, const Action& action,
                            const siginfo_t& info) {
  constexpr greg_t kDirectionFlag = 0x400;
  constexpr size_t kMostPadding = size_t{2} * 64 + sizeof action.restorer;
  if (top == 0) top = StackPointerIn(context) - kRedZoneBytes;
  const size_t bytes =
      VectorStateIn(context).size() + sizeof info + kKernelContextBytes + kMostPadding;
  if (top < bytes || !IsWritable(top - bytes, bytes)) return nullptr;

  ucontext_t& saved = CopyContextTo(top, context);
  char* const frame = reinterpret_cast<char*>(&saved);
  std::memcpy(frame + kKernelContextBytes, &info, sizeof info);
  std::memcpy(frame - sizeof action.restorer, reinterpret_cast<const void*>(&action.restorer),
              sizeof action.restorer);

  greg_t* registers = context.uc_mcontext.gregs;
  registers[REG_RIP] = static_cast<greg_t>(action.handler);
  registers[REG_RSP] = ToRegister(frame - sizeof action.restorer);
  registers[REG_RDI] = info.si_signo;
  registers[REG_RSI] = ToRegister(frame + kKernelContextBytes);
  registers[REG_RDX] = ToRegister(frame);
  registers[REG_RAX] = 0;
  registers[REG_EFL] &= ~kDirectionFlag;
  // The kernel then gives the handler fresh floating-point registers.
  context.uc_mcontext.fpregs = nullptr;
  return &saved;
}

}  // namespace simverbs::trap
