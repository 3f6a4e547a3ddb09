// The ways in which a program learns the time or its processor without a system call: the vDSO,
// `rdtsc`, and the area for restartable sequences.
#pragma once

#include <signal.h>

#include <cstdint>

namespace simverbs::trap {

// Makes the vDSO's functions into system calls. False if it cannot be written to.
bool RedirectVdso(uintptr_t vdso);

// The handler of SIGSEGV, which is what `rdtsc` raises here.
void OnSegmentationFault(int signal, siginfo_t* info, void* context);

// The loader has registered the first thread's area before we could trap that. This takes the area
// back from the kernel, and returns its address; or 0 if there is none.
uintptr_t TakeOverRseqArea();

}  // namespace simverbs::trap
