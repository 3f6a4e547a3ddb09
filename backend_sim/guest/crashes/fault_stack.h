// The stack of a thread that has crashed. It can be taken in a signal handler.
#pragma once

#include <array>
#include <cstdint>

#include "crashes/notes.h"

namespace simverbs::preload {

// The frames that the first of the fatal signals in progress interrupted, or with none, all frames.
struct FaultStack {
  static FaultStack Take();

  Addresses frames() const { return std::span(addresses).first(depth); }

  // A runtime may take dozens of frames to panic.
  std::array<uintptr_t, 48> addresses{};
  size_t depth = 0;
  bool has_handler = false;
  uintptr_t stack_pointer = 0;  // When the signal came.
};

}  // namespace simverbs::preload
