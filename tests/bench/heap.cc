#include "heap.h"

#include <malloc.h>

#include <cstdlib>
#include <new>

namespace {

simverbs::bench::HeapUse heap_use;

void* Counted(void* memory) {
  if (memory == nullptr) std::abort();
  ++heap_use.allocations;
  heap_use.live_bytes += malloc_usable_size(memory);
  return memory;
}

[[gnu::noinline]] void Uncount(void* memory) {
  heap_use.live_bytes -= malloc_usable_size(memory);
  std::free(memory);
}

}  // namespace

simverbs::bench::HeapUse simverbs::bench::HeapNow() { return heap_use; }

// The array forms call these.
void* operator new(size_t bytes) { return Counted(std::malloc(bytes)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return Counted(memalign(static_cast<size_t>(alignment), bytes));
}
void operator delete(void* memory) noexcept { Uncount(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { Uncount(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { Uncount(memory); }
