// How the processes of a run tell simverbs-run of a crash.
#pragma once

namespace simverbs::wire {

// It names a file that gets a line for each process that dies of a signal. Between the tabs are a
// DeathWitness, the signal, the pid (0 if that is not known), the witness's program and host, a 1
// if it faulted on a modelled GPU's memory, and a file and an address for each frame of the stack.
inline constexpr char kCrashesVariable[] = "SIMVERBS_RUN_CRASHES";
enum class DeathWitness : char { kItself = 'i', kItsHandler = 'h', kItsParent = 'p' };

}  // namespace simverbs::wire
