// gdb in a deterministic run. It takes no turns itself: it holds the turn of the process that was
// to become it, and the program that it starts takes that process's place, with its ids and its
// random stream. So the run is the one that it would have been without gdb, and virtual time stands
// still for as long as the program does.
#pragma once

#include <span>

#include "turns/state.h"

namespace simverbs::trap {

bool IsDebugger(std::span<char*> arguments);

// Starts gdb again, with the commands that let our own signals through. It returns only if that
// has been done already.
void ConfigureDebugger(channel::ProcessSlot& process, std::span<char*> arguments,
                       char** environment);

// Whether this process is the program that the gdb of `process` is to debug.
bool IsDebuggee(const channel::ProcessSlot& process, std::span<char*> arguments);

}  // namespace simverbs::trap
