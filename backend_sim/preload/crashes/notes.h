// The lines that tell simverbs-run of the processes that die of a signal, in the file that
// wire::kCrashesVariable names. All of this is safe in a signal handler.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

#include "simverbs/wire/calls.h"
#include "simverbs/wire/crash_notes.h"

namespace simverbs::preload {

// Whether there is such a file. The first call must not come from a handler.
bool NotesCrashes();

// `stack` has an address in each frame's instruction, the innermost first.
void NoteDeath(wire::DeathWitness witness, int signal, pid_t pid,
               std::span<const uintptr_t> stack = {}, bool touched_gpu = false);

}  // namespace simverbs::preload
