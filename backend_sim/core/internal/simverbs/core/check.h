// Assertions that stay in every build, because a simulator that is wrong should stop and not give a
// verdict. They are for our own bugs: nothing that a program, a peer or a rule does may fail one.
// Those that would slow the data path are plain asserts.
#pragma once

#include <cstdio>
#include <cstdlib>

#define SIMVERBS_CHECK(condition) \
  ((condition) ? void() : ::simverbs::sim::FailCheck(#condition, __FILE__, __LINE__))

namespace simverbs::sim {

[[noreturn, gnu::cold, gnu::noinline]] inline void FailCheck(const char* condition,
                                                             const char* file, int line) {
  std::fprintf(stderr, "simverbs: a bug in the simulator: %s:%d: expected %s\n", file, line,
               condition);
  std::abort();
}

}  // namespace simverbs::sim
