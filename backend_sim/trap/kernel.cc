#include "kernel.h"

#include <sys/prctl.h>
#include <sys/uio.h>

// The kernel looks at the address after a `syscall`, so each is followed by something.
asm(R"(
  .pushsection .text
  .globl simverbs_entry_start, simverbs_entry_end, simverbs_syscall, simverbs_clone
  .globl simverbs_resume, __restore_rt
  .hidden simverbs_entry_start, simverbs_entry_end, simverbs_syscall, simverbs_clone
  .hidden simverbs_resume, __restore_rt
simverbs_entry_start:

simverbs_syscall:
  .cfi_startproc
  movq %rdi, %rax
  movq %rsi, %rdi
  movq %rdx, %rsi
  movq %rcx, %rdx
  movq %r8, %r10
  movq %r9, %r8
  movq 8(%rsp), %r9
  syscall
  ret
  .cfi_endproc

simverbs_clone:
  movq 8(%rsp), %rax
  movq %rax, -8(%rsi)
  movq %r9, -16(%rsi)
  subq $16, %rsi
  movq %rcx, %r10
  movl $56, %eax
  syscall
  testq %rax, %rax
  jz 1f
  ret
1:
  popq %rax
  popq %rdi
  xorl %ebp, %ebp
  callq *%rax
  ud2

simverbs_resume:
  movq %rdi, %rsp
  nop
  .type __restore_rt, @function
__restore_rt:
  movq $15, %rax
  syscall
  ud2
  .size __restore_rt, . - __restore_rt

simverbs_entry_end:
  .popsection
)");

namespace simverbs::trap {

extern "C" [[gnu::visibility("hidden")]] const char simverbs_entry_start[];
extern "C" [[gnu::visibility("hidden")]] const char simverbs_entry_end[];

long TrapSystemCalls() {
  return Kernel(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, simverbs_entry_start,
                ToRegister(simverbs_entry_end) - ToRegister(simverbs_entry_start), nullptr);
}

bool IsKernelEntry(uintptr_t instruction) {
  return instruction >= reinterpret_cast<uintptr_t>(simverbs_entry_start) &&
         instruction < reinterpret_cast<uintptr_t>(simverbs_entry_end);
}

size_t ReadOwnMemory(uintptr_t address, void* out, size_t bytes) {
  const iovec local{out, bytes};
  const iovec remote{reinterpret_cast<void*>(address), bytes};
  const long got = Kernel(SYS_process_vm_readv, Kernel(SYS_gettid), &local, 1, &remote, 1, 0);
  return got > 0 ? static_cast<size_t>(got) : 0;
}

}  // namespace simverbs::trap
