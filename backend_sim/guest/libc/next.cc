#include "libc/next.h"

#include <atomic>

namespace simverbs::preload {
namespace {

[[gnu::constructor]] void FindAllNextAtStart() { FindAllNext(); }

}  // namespace

void FindAllNext() {
  static std::atomic<bool> found = false;
  if (found.load(std::memory_order_acquire)) return;
  for (size_t index = 0; index < std::size(kNextNames); ++index) FindNext(index);
  found.store(true, std::memory_order_release);
}

}  // namespace simverbs::preload
