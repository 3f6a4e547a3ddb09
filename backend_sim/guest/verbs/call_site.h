// Where in the program a call came from, so that a misuse report can name the function. Safe on any
// thread.
#pragma once

#include <array>
#include <string>

#include "simverbs/channel/calls.h"

namespace simverbs::preload {

// Return addresses, from the first outside this library on, and then zeros.
using CallStack = std::array<uintptr_t, 6>;

CallStack CaptureCallStack();

struct CallSite {
  channel::NameSite name{};  // Without the frames in librdmacm and libcuda.
  bool from_librdmacm = false;
};

CallSite DescribeCallStack(const CallStack& stack);

// The path that librdmacm was loaded from; empty if it is not loaded.
std::string LoadedLibrdmacm();

// The folder that this library is in.
std::string OwnFolder();

}  // namespace simverbs::preload
