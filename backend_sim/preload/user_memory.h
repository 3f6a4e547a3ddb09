// A program's memory, which may be unmapped at any moment. Safe on any thread.
#pragma once

#include <cstddef>

namespace simverbs::preload {

// Whether the kernel would pin these bytes.
bool IsMapped(const void* address, size_t bytes, bool for_writing);

// A memcpy of at most a page that fails where it would fault. The kernel does the copying, so
// this needs no signal handler, and to a thread sanitizer it is as invisible as DMA.
bool GuardedCopy(void* to, const void* from, size_t bytes);

}  // namespace simverbs::preload
