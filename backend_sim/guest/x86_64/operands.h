// Where an x86-64 instruction may store. It errs on the side of saying that it does.
#pragma once

#include <ucontext.h>

#include <cstdint>
#include <optional>

namespace simverbs::trap {

// The first of the 72 bytes that the next instruction may change, besides the top of the stack. It
// is 0 if there are none, and nothing for an instruction that no spin loop has.
std::optional<uintptr_t> NextOperand(const ucontext_t& context);

}  // namespace simverbs::trap
