// Counts a single-threaded program's use of operator new, which linking heap.cc replaces.
#pragma once

#include <cstdint>

namespace simverbs::bench {

struct HeapUse {
  uint64_t allocations = 0;
  uint64_t live_bytes = 0;
};

HeapUse HeapNow();

}  // namespace simverbs::bench
