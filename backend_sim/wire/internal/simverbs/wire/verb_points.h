// How the preload library tells the trap of a deterministic run what a thread is doing. The
// function exists only where libsimverbs_trap.so is loaded.
#pragma once

namespace simverbs::wire {

enum class VerbPoint : int {
  // Between these two, signals wait, system calls take no time, and the thread keeps its turn
  // unless it blocks.
  kEnter,
  kLeave,
  kEmptyPoll,
  kProgress,  // A verb has done something, so the thread is not in a loop that only polls.
};

}  // namespace simverbs::wire

// False, having done nothing, in a process that does not take turns.
extern "C" [[gnu::weak, gnu::visibility("default")]] bool simverbs_pass(
    simverbs::wire::VerbPoint point);
